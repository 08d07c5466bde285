// A session's turns in order, newest at the bottom, with earlier ones loaded on demand.

import { fill, h } from "../dom.js";
import { action } from "../widgets/controls.js";
import { loading } from "../widgets/notices.js";
import { openQuestion } from "./question.js";
import { turnView } from "./turn.js";

/** [{id, rows, turn, settled, asks}]. A settled turn has been retried, or answered by a person. One that asks has the open question.
 * Turns that stored no message go in between the others, by their seq. */
function groupsOf(conversation) {
  const stored = new Map();
  for (const row of conversation.rows) {
    if (!stored.has(row.turn_id)) stored.set(row.turn_id, []);
    stored.get(row.turn_id).push(row);
  }
  const turns = conversation.orderedTurns;
  const firstSeq = conversation.earlierMessages ? (conversation.turns.get(conversation.rows[0].turn_id)?.seq ?? 0) : 0;
  const bare = turns.filter((turn) => !stored.has(turn.id) && turn.seq > firstSeq);
  const groups = [];
  const addBareBefore = (seq) => {
    while (bare[0]?.seq < seq) groups.push({ id: bare[0].id, rows: [], turn: bare.shift() });
  };
  for (const [id, rows] of stored) {
    const turn = conversation.turns.get(id);
    addBareBefore(turn?.seq ?? 0);
    groups.push({ id, rows, turn });
  }
  addBareBefore(Infinity);
  const latestOfRoot = new Map(turns.map((turn) => [turn.root_id, turn]));
  const personsLast = turns.findLast((turn) => turn.kind === "append" && turn.output_text && !turn.replaced_by)?.seq;
  const isSettled = (turn) => latestOfRoot.get(turn?.root_id) !== turn || (turn?.trigger === "message" && turn.seq < personsLast);
  const open = openQuestion(turns);
  return groups.map((group) => ({ ...group, settled: isSettled(group.turn), asks: Boolean(open) && group.turn?.question === open }));
}

export function transcript(conversation, whenEmpty) {
  const list = h("div.turns", loading());
  const element = h("div.transcript", { role: "region", "aria-label": "Transcript", tabindex: 0 }, list);
  const earlier = h("div.more", action("Load earlier messages", () => conversation.loadEarlier()));
  let views = new Map();
  let atEnd = true;
  let lastTop = 0;
  let firstRow;
  let hasShownHit = false;

  const keepAtEnd = () => atEnd && (element.scrollTop = element.scrollHeight);
  element.addEventListener("scroll", () => {
    // Only scrolling up lets go of the end: text that grows also leaves it out of view for a moment.
    if (element.scrollHeight - element.scrollTop - element.clientHeight < 24) atEnd = true;
    else if (element.scrollTop < lastTop) atEnd = false;
    lastTop = element.scrollTop;
  });
  new ResizeObserver(keepAtEnd).observe(element);

  conversation.addEventListener("change", () => {
    if (!conversation.loaded) return fill(list, !conversation.error && loading());
    const groups = groupsOf(conversation);
    const fromEnd = element.scrollHeight - element.scrollTop;
    const grewAtTop = conversation.rows[0] !== firstRow && firstRow;
    firstRow = conversation.rows[0];
    views = new Map(groups.map(({ id }) => [id, views.get(id) ?? turnView(conversation, id)]));
    const turns = groups.map((group) => views.get(group.id)(group));
    fill(list, conversation.hasEarlier && earlier, turns.length ? turns : whenEmpty);
    // What is being read stays in place when earlier messages arrive above it.
    if (grewAtTop) element.scrollTop = element.scrollHeight - fromEnd;
    const hit = !hasShownHit && list.querySelector(".hit");
    if (hit) {
      [hasShownHit, atEnd] = [true, false];
      // The page puts this element in the document after this listener has run.
      requestAnimationFrame(() => hit.scrollIntoView({ block: "center" }));
    }
    keepAtEnd();
  });
  return { element, showEnd: () => ((atEnd = true), keepAtEnd()) };
}
