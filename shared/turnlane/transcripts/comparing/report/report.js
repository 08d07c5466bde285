"use strict";
// Only one page of turns is in the document at first, which keeps a report of 20,000 quick.
const PAGE = 50;
const byId = (id) => document.getElementById(id);
const turns = JSON.parse(byId("data").textContent);
const filter = { outcome: "", bin: "", conversation: null };
let matching = turns;

// Strings are appended as text nodes, so nothing in a conversation becomes markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function marked(className, pieces, tag) {
  if (!pieces?.some(Boolean)) return null;
  const node = element("p", className, ...pieces.map((text, at) => (at % 2 ? element(tag, "", text) : text)));
  node.dir = "auto";
  return node;
}

function side(turn, index, title, tag, otherwise) {
  const parts = [marked("calls", turn.calls?.[index], tag), marked("text", turn.texts[index], tag)];
  return element("div", "", element("p", "quiet", title), ...(parts.some(Boolean) ? parts : [otherwise]));
}

function checkLine({ expected, holds, found }) {
  const [tone, label] = holds ? ["passed", "holds"] : holds === null ? ["unmeasured", "not measured"] : ["broken", "broken"];
  return element("p", "verdict", element("span", `badge ${tone}`, label), found ? `${expected}.` : expected, found && element("span", "quiet", ` ${found}`));
}

function card(turn) {
  const { reference, agent } = document.body.dataset;
  const link = element("button", "", `${turn.conversation} · turn ${turn.turn}`);
  link.title = "Show this conversation in order";
  link.onclick = () => {
    byId("search").value = "";
    show({ outcome: "", bin: "", conversation: turn.conversation });
    byId("count").scrollIntoView({ block: "center" });
  };
  const score = "score" in turn && !turn.checks && `score ${(Math.floor(turn.score * 100 + 1e-6) / 100).toFixed(2)}`;
  const label = { unfinished: turn.status, unrecorded: "nothing to compare", unmeasured: "not measured" }[turn.outcome] ?? turn.outcome;
  const noReply = element("p", "text quiet", "No reply");
  const { verdict } = turn;
  return element("article", "",
    element("div", "about",
      element("span", `badge ${turn.outcome}`, label),
      turn.toolsDiffer && element("span", "badge failed", "tool calls differ"),
      link,
      element("span", "numbers quiet", [score, turn.latency].filter(Boolean).join(" · "))),
    marked("input", [turn.input || "(no text)"]),
    element("div", turn.isAlone ? "sides alone" : "sides",
      !turn.isAlone && side(turn, 0, reference, "del", noReply.cloneNode(true)),
      side(turn, 1, agent, "ins", noReply)),
    turn.error && element("p", "verdict text bad", turn.error),
    ...(turn.checks ?? []).map(checkLine),
    turn.unmeasured && !verdict && !turn.checks && element("p", "verdict", element("span", "badge unmeasured", "not measured"), turn.unmeasured),
    verdict && element("p", "verdict",
      element("span", `badge ${verdict.label}`, `model's verdict: ${verdict.label ?? "unreadable"}`),
      verdict.reason));
}

function searchable(turn) {
  const sides = [...turn.texts, ...(turn.calls ?? [])].map((pieces) => pieces.join(""));
  return (turn.searchable ??= [turn.conversation, turn.input, turn.error, ...sides].join("\n").toLowerCase());
}

function showMore() {
  const shown = byId("turns").childElementCount;
  byId("turns").append(...matching.slice(shown, shown + PAGE).map(card));
  byId("more").hidden = shown + PAGE >= matching.length;
}

function show(change) {
  const { outcome, bin, conversation } = Object.assign(filter, { conversation: null }, change);
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  matching = turns.filter((turn) =>
    (!outcome || turn.outcome === outcome || (outcome === "unmeasured" && turn.unmeasured)) &&
    (!bin || String(turn.bin) === bin) &&
    (conversation === null || turn.conversation === conversation) &&
    words.every((word) => searchable(turn).includes(word)));
  if (conversation !== null) matching.sort((a, b) => a.turn - b.turn);
  for (const name of ["outcome", "bin"]) {
    for (const control of document.querySelectorAll(`[data-${name}]`)) {
      control.setAttribute("aria-pressed", conversation === null && control.dataset[name] === filter[name]);
    }
  }
  const count = `${matching.length.toLocaleString("en")} turn${matching.length === 1 ? "" : "s"}`;
  const order = conversation === null ? ", worst first." : ` of ${conversation}, in order.`;
  byId("count").textContent = matching.length ? count + order : "No turn matches.";
  byId("turns").replaceChildren();
  showMore();
}

for (const button of document.querySelectorAll("[data-outcome]")) {
  button.onclick = () => show({ outcome: button.dataset.outcome, bin: "" });
}
for (const button of document.querySelectorAll("[data-conversation]")) {
  button.onclick = () => {
    byId("search").value = button.dataset.conversation;
    show({ outcome: "", bin: "" });
  };
}
for (const bar of document.querySelectorAll("[data-bin]")) {
  bar.onclick = () => show({ outcome: "", bin: filter.bin === bar.dataset.bin ? "" : bar.dataset.bin });
  bar.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    bar.onclick();
  };
}
byId("search").oninput = () => show({});
byId("more").onclick = showMore;
show({});
