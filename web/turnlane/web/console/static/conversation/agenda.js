// Beside a session: what waits for a person, its unknown calls, its approvals, its tasks, its schedules and its scope's memory.

import { sessionPath } from "../api.js";
import { fill, h, remembered } from "../dom.js";
import { shortened, when } from "../format.js";
import { poll } from "../polling.js";
import { needs } from "../roles.js";
import { action, jsonBlock } from "../widgets/controls.js";
import { badge, errorSlot } from "../widgets/notices.js";
import { argumentsOf, callBadge, decisionButtons, outcomeOf } from "./approvals.js";
import { resolveButton } from "./calls.js";
import { drawTasks, loadTasks } from "./tasks.js";
import { drawItem, ownership } from "./waiting.js";

const SHOWN_DECIDED = 5;
// These have sections of their own.
const SHOWN_BELOW = ["approval", "unknown_call"];

export function agenda(api, id) {
  const element = h("div.stack");
  const problem = errorSlot();
  const section = (title, draw) =>
    remembered((items) => items.length > 0 && h("section", h("h2", title), h("div.stack", items.map(draw))));
  const remove = (path) => needs("full", action("Remove", () => api.send("DELETE", path).then(refresh), "small"));
  const refreshNow = () => refresh().catch(problem.show);

  const waiting = remembered((items) => items.length > 0 && h("section", h("h2", "In the inbox"), h("div.stack",
    h("div.buttons", ownership(api, items, refreshNow)),
    // The diagnosis has the buttons for their causes.
    items.filter(({ kind }) => !SHOWN_BELOW.includes(kind))
      .map((item) => drawItem(api, { ...item, actions: item.delivery_id ? item.actions : [] }, refreshNow)))));
  const calls = section("Calls of unknown outcome", (call) => h("div.unknown-call",
    h("p", badge(call.status), " ", h("code", call.tool), " ", h("span.quiet", when(call.started_at))),
    jsonBlock(call.arguments),
    h("p.quiet", call.advice),
    h("div.buttons", resolveButton(api, call.id, refreshNow))));
  const approvals = section("Approvals", (approval) => h("div",
    h("p", callBadge(approval), " ", h("code", approval.tool), approval.by === "user" && h("span.quiet", " for the customer")),
    approval.status === "pending"
      ? [jsonBlock(approval.arguments), decisionButtons(api, approval)]
      : [approval.approved_arguments && argumentsOf(approval), h("p.quiet", outcomeOf(approval))]));
  const tasks = remembered((tree) => drawTasks(api, tree, refreshNow));
  const schedules = section("Schedules", ({ key, event, at, cron, timezone, unless_user_writes: unless }) => h("div",
    h("p", shortened(event, 200)),
    h("p.quiet", when(at), cron && `, by ${cron} (${timezone})`, unless && ", unless the customer writes", " ",
      remove(sessionPath(id, `/schedules/${encodeURIComponent(key)}`)))));
  const memory = section("Memory of this scope", ({ key, value }) =>
    h("p", h("code", key), " ", shortened(JSON.stringify(value), 300), " ", remove(`/memory/${encodeURIComponent(key)}`)));

  async function refresh() {
    const list = (path, query) => api.get(path, query).then((page) => page.data);
    const [open, unknown, asked, planned, known, tree] = await Promise.all([
      list("/inbox", { session_id: id }),
      list("/calls", { session_id: id, status: "unknown" }),
      list("/approvals", { session_id: id }),
      list(sessionPath(id, "/schedules")).catch((error) => (error.status === 404 ? [] : Promise.reject(error))),
      api.scope ? list("/memory", { limit: 1000 }) : [],
      loadTasks(api, id),
    ]);
    const isPending = ({ status }) => status === "pending";
    const decided = asked.filter((approval) => !isPending(approval))
      .filter(({ call_status: call }, place) => place < SHOWN_DECIDED || call === "unknown" || call === "not_made");
    fill(element, problem.element, waiting(open), calls(unknown), approvals([...asked.filter(isPending), ...decided]),
      tasks(tree), schedules(planned), memory(known));
  }

  poll(api.signal, 3, refresh, problem.show);
  return element;
}
