// A turn's wait, its attempts and their steps, as bars on one time line.

import { fill, h, remembered } from "../dom.js";
import { count, dollars, duration, secondsBetween } from "../format.js";
import { pause, untilVisible } from "../polling.js";
import { errorSlot } from "../widgets/notices.js";

const MAX_STEPS = 200;
const STEP_TONES = { completed: "good", running: "busy", failed: "bad", interrupted: "warn" };
const STEP_KINDS = { model: "Model", tool: "Tool", step: "Step" };

function stepRow(step, now) {
  const { kind, name, status, usage, cost } = step;
  const notes = [status !== "completed" && status, usage && count(usage.total_tokens, "token"), cost > 0 && dollars(cost)];
  return {
    style: `step.${STEP_TONES[status] ?? "plain"}`,
    label: [`${STEP_KINDS[kind] ?? kind} `, h("code", name), h("span.quiet", notes.filter(Boolean).map((note) => ` · ${note}`))],
    from: step.started_at,
    to: status === "running" ? now : step.finished_at,
    error: step.error?.message,
  };
}

/** Only the first attempt's start and the last one's end are stored. In between, an attempt spans its steps. */
function rowsOf(turn, steps, now) {
  const end = turn.finished_at ?? now;
  const wait = (label, from, to) => ({ style: "wait.plain", label, from, to });
  const rows = [wait("Waiting", turn.created_at, turn.started_at ?? end)];
  let endBefore;
  for (let attempt = 1; attempt <= turn.attempts; attempt++) {
    const own = steps.filter((step) => step.attempt === attempt).map((step) => stepRow(step, now));
    const isLast = attempt === turn.attempts && turn.status !== "queued";
    const from = attempt === 1 ? turn.started_at : own[0]?.from;
    const to = isLast ? end : own.map((row) => row.to ?? row.from).sort().at(-1);
    const tone = isLast ? { completed: "good", running: "busy", failed: "bad" }[turn.status] ?? "plain" : "warn";
    if (endBefore && from) rows.push(wait("Waiting to try again", endBefore, from));
    rows.push({ style: `attempt.${tone}`, label: `Attempt ${attempt}`, from, to }, ...own);
    endBefore = to;
  }
  if (turn.status === "queued" && turn.attempts) rows.push(wait("Waiting to try again", endBefore, end));
  return rows;
}

function draw(turn, { data: steps, has_more: hasMore }, now) {
  const total = secondsBetween(turn.created_at, turn.finished_at ?? now) || 1;
  const share = (time) => Math.min((100 * secondsBetween(turn.created_at, time)) / total, 100);
  const drawRow = ({ style, label, from, to, error }) => {
    const bar = (from ?? to) && h("span");
    // The security policy allows no style attribute.
    bar?.style.setProperty("--from", `${share(from ?? to)}%`);
    bar?.style.setProperty("--length", `${share(to ?? from) - share(from ?? to)}%`);
    return h(`li.${style}`, h("span", label), h("div.track", bar),
      h("span.length", from && to ? duration(secondsBetween(from, to)) : "not timed"), error && h("small", error));
  };
  return h("ol.time-line", { "aria-label": "Time line" }, rowsOf(turn, steps, now).map(drawRow),
    hasMore && h("li.quiet", `Only the first ${MAX_STEPS} steps are shown.`));
}

/** Returns a function of the turn that gives the element. Steps are read while `isShown()`, until the turn ends. */
export function timeLine(api, isShown) {
  const element = h("div");
  const problem = errorSlot();
  const drawn = remembered(draw);
  let turn, readFor, isReading;

  async function keepReading() {
    isReading = true;
    do {
      const mine = turn;
      try {
        const page = await api.get(`/turns/${mine.id}/steps`, { limit: MAX_STEPS });
        fill(element, drawn(mine, page, mine.finished_at ?? new Date().toISOString()));
        readFor = mine;
      } catch (error) {
        problem.show(error);
        fill(element, problem.element);
      }
      if (mine === turn && !readFor?.finished_at) await pause(1000).then(untilVisible);
    } while (!readFor?.finished_at && isShown() && !api.signal.aborted);
    isReading = false;
  }

  return (current) => {
    turn = current;
    if (!isReading && !readFor?.finished_at) keepReading();
    return element;
  };
}
