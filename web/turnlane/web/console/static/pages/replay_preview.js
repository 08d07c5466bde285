// What was read from a file: counts, skipped lines, notes and the first conversation.

import { h } from "../dom.js";
import { count, number, shortened } from "../format.js";

const MAX_LINES = 50;

function list(title, lines, total = lines.length) {
  const more = total - Math.min(lines.length, MAX_LINES);
  return total > 0 && h("section", h("h3", title),
    h("ul", { tabindex: 0, "aria-label": title }, lines.slice(0, MAX_LINES).map((line) => h("li", line)), more > 0 && h("li.quiet", `and ${number(more)} more`)));
}

function message({ role, content, tool_calls: calls }) {
  const texts = Array.isArray(content) ? content.map((part) => part.text ?? `[${part.type}]`) : [content];
  const called = (calls ?? []).map((call) => `${call.function.name}(${call.function.arguments})`);
  return [h("span.tag", role), " ", shortened([...texts, ...called].filter(Boolean).join("\n"), 300)];
}

/** `labelled` puts the form's labels in the server's advice. */
export const filePreview = ({ conversations, turns, first, skipped, problems, notes }, labelled) => [
  h("strong", `Read ${count(conversations, "conversation")} with ${count(turns, "turn")}.`),
  list(`Skipped ${count(skipped, "record")}`, problems.map(({ place, cause }) => `${place}: ${labelled(cause)}.`), skipped),
  list("Notes", Object.entries(notes).map(([note, times]) => `${labelled(note)} (${number(times)})`)),
  list(`First conversation: ${first.id}`, first.messages.slice(0, MAX_LINES).map(message), first.messages.length),
];
