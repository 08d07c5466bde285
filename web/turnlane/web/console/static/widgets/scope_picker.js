// Choosing between all of the tenant's scopes and one of them.

import { go, link } from "../address.js";
import { fill, h } from "../dom.js";
import { when } from "../format.js";
import { dialog, field } from "./controls.js";
import { errorSlot } from "./notices.js";

const SHOWN = 8;

function chooseScope(api, section) {
  const [choices, problem] = [h("div.scopes"), errorSlot()];
  const choice = (scope, label, note) =>
    h("a", { href: link(section, null, { scope }), onclick: () => element.close() }, h("span", label), h("small", note));

  async function suggest() {
    const prefix = input.value;
    const page = await api.get("/scopes", { prefix, limit: SHOWN }).catch(problem.show);
    if (!page || prefix !== input.value) return;
    problem.show(null);
    fill(choices,
      !prefix && choice(null, "All scopes"),
      page.data.map(({ id, updated_at: time }) => choice(id, id || "No scope", time && when(time))),
      page.has_more && h("p.quiet", "There are more. Type the start of a name."),
      prefix && !page.data.length && h("p.quiet", "No scope that starts like this holds anything yet."));
  }

  const input = h("input", { name: "scope", maxlength: 256, autocomplete: "off", oninput: suggest });
  const help = "The Turnlane-Scope header that your application sends. Leave it empty for sessions that have none.";
  const element = dialog({
    title: "Choose a scope",
    fields: [field("Scope", input, help), problem.element, choices],
    confirm: "Use this scope",
    submit: (data) => go(link(section, null, { scope: data.get("scope") })),
  });
  suggest();
}

export const scopePicker = (api, { section, scope, allScopes }) =>
  h(`button.scope.${allScopes ? "plain" : "chosen"}`, { title: !allScopes && scope, onclick: () => chooseScope(api, section) },
    h("span.quiet", "Scope: "), allScopes ? "all" : scope || "none");
