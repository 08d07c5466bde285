// The bar above every page: sections, scope and account.

import { link } from "../address.js";
import { h } from "../dom.js";
import { budgetBanner } from "./budget_banner.js";
import { scopePicker } from "./scope_picker.js";

export const brand = () => h("span.brand", h("img", { src: "console/icon.svg", alt: "" }), h("span", "Turnlane"));

export function topBar(sections, address, account, api, signOut) {
  const links = Object.entries(sections)
    .filter(([, section]) => account.operator || !section.forOperators)
    .map(([name, { title, count }]) =>
      h("a", { href: link(name), "aria-current": name === address.section && "page" }, title, count?.(api)));
  return h("header.top-bar",
    brand(),
    h("nav", { "aria-label": "Sections" }, links),
    h("div.account",
      h("span.tenant", { title: account.tenant }, h("span.quiet", "Tenant: "), account.tenant),
      account.role !== "full" && h("span.badge.plain.role", { title: "The role of your key" }, account.role === "read" ? "read only" : account.role),
      scopePicker(api, address),
      h("button.bare", { onclick: signOut }, "Sign out")),
    budgetBanner(api));
}
