// Finding sessions.

import { keepInAddress, link } from "../address.js";
import { fill, h } from "../dom.js";
import { number, shortened, when } from "../format.js";
import { needs } from "../roles.js";
import { agentOptions, pageHeading, select } from "../widgets/controls.js";
import { badge, empty } from "../widgets/notices.js";
import { pagedTable } from "../widgets/table.js";

const pairText = ([name, value]) => shortened(`${name}=${typeof value === "string" ? value : JSON.stringify(value)}`, 40);

const linkTo = ({ id, scope }, match) => link("sessions", id, { scope, message: match?.message_id, turn: match?.turn_id });

const matchText = (session, match) =>
  h("a.found", { href: linkTo(session, match) }, h("span.quiet", match.role === "user" ? "Customer: " : "Reply: "),
    match.parts.map(({ text, matched }) => (matched ? h("mark", text) : text)));

const columnsFor = (words) => ({
  Session: (session) =>
    h("a.name", { href: linkTo(session, session.matches?.[0]) }, session.holds_responses ? `Responses …${session.id.slice(-8)}` : session.id),
  ...(words && { Found: (session) => session.matches.map((match) => matchText(session, match)) }),
  Agent: ({ agent }) => agent,
  Status: ({ paused, busy }) => (paused ? badge("paused") : busy ? badge("busy") : h("span.quiet", "idle")),
  Turns: (session) => number(session.turn_count),
  ...(!words && { Metadata: ({ metadata }) => Object.entries(metadata).slice(0, 3).map((pair) => h("span.tag", pairText(pair))) }),
  "Last active": (session) => when(session.updated_at),
});

// A value ends at a comma or a space only if another name= follows, so it may hold both. Quotes keep it whole.
const PAIR = /([^=]+?)\s*=\s*(?:"([^"]*)"|(.*?))(?:\s*,\s*(?=[^=,]+=)|\s+(?=[^\s=,]+\s*=)|\s*,?$)/gs;
const pairsOf = (text) => (text.startsWith("{") ? [] : [...text.matchAll(PAIR)].map(([, name, quoted, bare]) => [name, quoted ?? bare]));

/** `plan=pro, lang=en` is short for {"plan": "pro", "lang": "en"}. Anything else is left as it is. */
function metadataFilter(text) {
  const pairs = pairsOf(text);
  return pairs.length && new Map(pairs).size === pairs.length ? JSON.stringify(Object.fromEntries(pairs)) : text;
}

/** `order=1042` looks for text, which is easy to miss when the application stores a number. */
function typeHint(text) {
  const isTyped = (value) => /^(-?(0|[1-9]\d*)(\.\d+)?|true|false)$/.test(value);
  const pairs = pairsOf(text);
  const typed = pairs.find(([, value]) => isTyped(value));
  const fields = pairs.map(([name, value]) => `${JSON.stringify(name)}: ${isTyped(value) ? value : JSON.stringify(value)}`);
  return typed && [` If ${typed[1]} is not stored as text, search for `, h("code", `{${fields.join(", ")}}`), "."];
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
      return fill(results, h("div.card", empty("Search metadata as name=value", "Give each name once, with commas between pairs. Or use JSON, such as ", h("code", '{"order": 1042}'), ".")));
    }
    const where = api.allScopes ? "all scopes" : scope ? `the scope ${scope}` : "sessions without a scope";
    const elsewhere = !api.allScopes && " Choose another scope at the top.";
    const isFiltered = given.q || given.id || given.agent || metadata;
    fill(results, pagedTable(api.until(searching.signal), {
      path: "/sessions",
      query: { q: given.q, id_contains: given.id, agent: given.agent, metadata, sort: given.sort || "updated_at", include_responses: true },
      columns: columnsFor(given.q),
      scoped: true,
      // A search costs more than a list, so it is repeated less often.
      seconds: isFiltered ? 10 : 4,
      whenEmpty: isFiltered
        ? empty("No session matches", `This searches ${where}.`, elsewhere, typeHint(given.metadata))
        : empty("No sessions here yet", needs("full", ["Start one in the ", h("a", { href: link("playground") }, "playground"), "."]), elsewhere),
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
    box("q", "Search what was said", { "data-first-focus": true, maxlength: 256 }),
    box("id", "Search by session id"),
    box("metadata", "Metadata, such as plan=pro"),
    select({ name: "agent", "aria-label": "Agent" }, [["", "All agents"], ...agentOptions(account)], params.get("agent")),
    select({ name: "sort", "aria-label": "Order" }, [["", "Last active first"], ["created_at", "Newest first"]], params.get("sort")));
  search();
  return h("div.page", pageHeading("Sessions", "Open one to see its transcript, and what it is waiting for."), filters, results);
}
