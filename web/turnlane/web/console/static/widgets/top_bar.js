// The bar above every page: sections, scope and account.

import { go, link } from "../address.js";
import { h } from "../dom.js";
import { dialog, field } from "./controls.js";

export const brand = () => h("span.brand", h("img", { src: "console/icon.svg", alt: "" }), h("span", "Turnlane"));

function chooseScope({ section, scope }) {
  const input = h("input", { name: "scope", value: scope, maxlength: 256, autocomplete: "off" });
  const help = "The Turnlane-Scope header that your application sends. Leave it empty for sessions that have none.";
  dialog({
    title: "Choose a scope",
    fields: field("Scope", input, help),
    confirm: "Use this scope",
    submit: (data) => go(link(section, null, { scope: data.get("scope") })),
  });
  input.select();
}

export function topBar(sections, address, account, signOut) {
  const links = Object.entries(sections)
    .filter(([, section]) => account.operator || !section.forOperators)
    .map(([name, { title }]) => h("a", { href: link(name), "aria-current": name === address.section && "page" }, title));
  const scope = h(`button.scope.${address.scope ? "chosen" : "plain"}`, { onclick: () => chooseScope(address) },
    h("span.quiet", "Scope: "), address.scope || "none");
  return h("header.top-bar",
    brand(),
    h("nav", { "aria-label": "Sections" }, links),
    h("div.account",
      h("span.tenant", h("span.quiet", "Tenant: "), account.tenant),
      scope,
      h("button.bare", { onclick: signOut }, "Sign out")));
}
