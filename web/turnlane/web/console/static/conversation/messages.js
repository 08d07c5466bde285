// Stored messages as elements. They may hold anything, and all of it is shown as text.

import { h } from "../dom.js";
import { count, shortened } from "../format.js";
import { drawFile, storedFile } from "./attachments.js";

const LONG_TEXT = 6000;

const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/** Pictures and files are named. Only those that Turnlane stores are fetched: an address could track whoever reads it. */
function partText(part) {
  return asText(part?.text ?? part?.refusal ?? (part?.type ? `[${asText(storedFile(part)?.filename ?? part.type)}]` : part));
}

export function textOf({ content, refusal }) {
  return Array.isArray(content) ? content.map(partText).join("\n") : asText(content ?? refusal ?? "");
}

export const callsOf = (message) => (Array.isArray(message.tool_calls) ? message.tool_calls : []);
export const callName = (call) => asText(call?.function?.name ?? call?.type ?? "tool");

function clipped(text) {
  if (text.length <= LONG_TEXT) return text;
  const element = h("span", shortened(text, LONG_TEXT), " ",
    h("button.small", { onclick: () => (element.textContent = text) }, `Show all ${count(text.length, "character")}`));
  return element;
}

export const bubble = (side, ...content) => h(`div.bubble.${side}`, { dir: "auto" }, content);

function folded(kind, name, preview, sections) {
  return h("details.folded",
    h("summary", h("span.quiet", kind), name && h("code", name), h("span.preview", shortened(preview, 120))),
    sections.map(([title, text]) => [title && h("h3", title), h("pre", { tabindex: 0 }, clipped(text))]));
}

function foldedCall(call, result) {
  const given = asText(call?.function?.arguments ?? call);
  return folded("Tool", callName(call), given, [["Arguments", given], ...(result ? [["Result", textOf(result)]] : [])]);
}

/** A tool's result is folded in with its call, if that is among `messages`. `marked` is the one that a search found. */
export function drawMessages(api, messages, marked) {
  const results = new Map();
  const paired = new Set();
  // Some models use a call's id again, so a result belongs to the latest call with its id.
  const open = new Map();
  for (const message of messages) {
    for (const call of callsOf(message)) open.set(call?.id, call);
    if (message.role === "tool" && open.has(message.tool_call_id)) {
      results.set(open.get(message.tool_call_id), message);
      open.delete(message.tool_call_id);
      paired.add(message);
    }
  }
  return messages.filter((message) => !paired.has(message)).map((message) => {
    const text = textOf(message);
    if (message.role === "tool") return folded("Tool result", null, text, [[null, text]]);
    if (message.role === "system" && message.name === "event") return folded("Event", null, text, [[null, text]]);
    if (message.role !== "user" && message.role !== "assistant") return folded(message.role, null, text, [[null, text]]);
    const calls = callsOf(message).map((call) => foldedCall(call, results.get(call)));
    const parts = Array.isArray(message.content) ? message.content : [];
    const files = parts.map(storedFile).filter(Boolean).map((file) => drawFile(api, file));
    const words = files.length ? textOf({ content: parts.filter((part) => !storedFile(part)) }) : text;
    const said = words ? clipped(words) : !calls.length && !files.length && h("em", "An empty message");
    const side = message === marked ? `${message.role}.hit` : message.role;
    return [(said || files.length > 0) && bubble(side, h("span.unseen", `${message.role}: `), files, said && h("span.text", said)), calls];
  });
}
