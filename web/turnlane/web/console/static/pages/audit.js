// What people and keys have done.

import { link } from "../address.js";
import { h } from "../dom.js";
import { when } from "../format.js";
import { pageHeading } from "../widgets/controls.js";
import { empty } from "../widgets/notices.js";
import { pagedTable } from "../widgets/table.js";

const FILTERS = { session_id: "Session", action: "Action", key_id: "Key id" };

export function auditPage({ api, params }) {
  const query = Object.fromEntries(Object.keys(FILTERS).map((name) => [name, params.get(name) ?? ""]));
  const only = (name, value, text = value) => h("a", { href: link("audit", null, { ...query, [name]: value }) }, text);
  const columns = {
    When: ({ at }) => when(at),
    Action: ({ action }) => only("action", action),
    Who: ({ key_id: id, key_name: name }) => only("key_id", id, name ?? id),
    Session: ({ target }) => target.session_id && only("session_id", target.session_id),
    Scope: ({ target }) => (target.all_scopes ? h("span.quiet", "all") : target.scope),
    Details: ({ target: { scope, session_id: session, all_scopes: all, ...rest } }) =>
      h("span.quiet", Object.entries(rest).map(([name, value]) => (name === "id" ? value : `${name}: ${value}`)).join(", ")),
  };
  const form = h("form.filters", {
    onsubmit(event) {
      event.preventDefault();
      location.hash = link("audit", null, Object.fromEntries(new FormData(form)));
    },
  }, Object.entries(FILTERS).map(([name, label]) =>
    h("input", { name, value: query[name], placeholder: label, "aria-label": label })), h("button", "Filter"));
  return h("div.page",
    pageHeading("Audit", `What people and keys have done, in ${api.scope ? "this scope" : "the whole tenant"}.`),
    form,
    pagedTable(api, { path: "/audit", query, columns, whenEmpty: empty("No entry matches") }));
}
