// Finding sessions.

import { keepInAddress, link } from "../address.js";
import { fill, h } from "../dom.js";
import { number, shortened, when } from "../format.js";
import { agentOptions, pageHeading, select } from "../widgets/controls.js";
import { badge, empty } from "../widgets/notices.js";
import { pagedTable } from "../widgets/table.js";

const pairText = ([name, value]) => shortened(`${name}=${typeof value === "string" ? value : JSON.stringify(value)}`, 40);

const COLUMNS = {
  Session: ({ id }) => h("a.name", { href: link("sessions", id) }, id),
  Agent: ({ agent }) => agent,
  Status: ({ paused, busy }) => (paused ? badge("paused") : busy ? badge("busy") : h("span.quiet", "idle")),
  Turns: (session) => number(session.turn_count),
  Metadata: ({ metadata }) => Object.entries(metadata).slice(0, 3).map((pair) => h("span.tag", pairText(pair))),
  "Last active": (session) => when(session.updated_at),
};

/** `plan=pro` is short for {"plan": "pro"}. Anything else goes to the server as it is. */
function metadataFilter(text) {
  const pair = !text.startsWith("{") && text.match(/^([^=]+?)\s*=\s*(.*)$/s);
  return pair ? JSON.stringify({ [pair[1]]: pair[2] }) : text;
}

/** `order=1042` looks for text, which is easy to miss when the application stores a number. */
function typeHint(text) {
  const [, name, value] = text.match(/^([^={]+?)\s*=\s*(-?\d+(?:\.\d+)?|true|false)$/) ?? [];
  return name && [` If ${value} is not stored as text, search for `, h("code", `{${JSON.stringify(name)}: ${value}}`), "."];
}

export function sessionsPage({ api, account, params, scope }) {
  const results = h("div");
  let searching = new AbortController();
  let timer;

  function search() {
    clearTimeout(timer);
    if (api.signal.aborted) return;
    searching.abort();
    searching = new AbortController();
    const given = Object.fromEntries([...new FormData(filters)].map(([name, value]) => [name, value.trim()]));
    keepInAddress(given);
    const metadata = metadataFilter(given.metadata);
    if (metadata && !metadata.startsWith("{")) {
      return fill(results, h("div.card", empty("Search metadata as name=value", "Or as JSON, such as ", h("code", '{"order": 1042}'), ".")));
    }
    const where = scope ? `the scope ${scope}` : "sessions without a scope";
    const isFiltered = given.id || given.agent || metadata;
    fill(results, pagedTable(api.until(searching.signal), {
      path: "/sessions",
      query: { id_contains: given.id, agent: given.agent, metadata, sort: given.sort || "updated_at" },
      columns: COLUMNS,
      // A search may read every session, so it is repeated seldom.
      seconds: isFiltered ? 30 : 4,
      whenEmpty: isFiltered
        ? empty("No session matches", `This searches ${where}. Choose another scope at the top.`, typeHint(given.metadata))
        : empty("No sessions here yet", "Start one in the ", h("a", { href: link("playground") }, "playground"), ", or choose another scope at the top."),
    }));
  }

  const box = (name, label, attributes) =>
    h("input", { type: "search", name, value: params.get(name), placeholder: label, "aria-label": label, autocomplete: "off", ...attributes });
  const filters = h("form.filters",
    {
      role: "search",
      oninput: () => (clearTimeout(timer), (timer = setTimeout(search, 250))),
      onsubmit: (event) => event.preventDefault(),
    },
    box("id", "Search by session id", { "data-first-focus": true }),
    box("metadata", "Metadata, such as plan=pro"),
    select({ name: "agent", "aria-label": "Agent" }, [["", "All agents"], ...agentOptions(account)], params.get("agent")),
    select({ name: "sort", "aria-label": "Order" }, [["", "Last active first"], ["created_at", "Newest first"]], params.get("sort")));
  search();
  return h("div.page", pageHeading("Sessions", "Open one to see its transcript, and what it is waiting for."), filters, results);
}
