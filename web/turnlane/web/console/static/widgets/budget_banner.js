// Says on every page that the tenant's budget is used up, since its turns then wait wherever they are shown.

import { link } from "../address.js";
import { fill, h } from "../dom.js";
import { dollars } from "../format.js";
import { poll } from "../polling.js";

// A new page starts with the last answer, or its content would jump down on every click.
const latest = new Map();

export function budgetBanner(api) {
  const element = h("p.notice.bad.budget", { role: "status", hidden: true });
  let shown;

  function show(month) {
    element.hidden = !month || month.budget === null || month.spent < month.budget;
    if (element.hidden || shown === JSON.stringify(month)) return;
    shown = JSON.stringify(month);
    fill(element, h("strong", `This month's budget of ${dollars(month.budget)} is used up. `),
      "Accepted turns wait and new ones are refused, until an operator raises it or the month ends. Staff can still reply. ",
      h("a", { href: link("usage", null, { days: "month" }) }, "See what was spent"));
  }

  show(latest.get(api.key));
  // The pages report a server that is away.
  poll(api.signal, 5, async () => show(latest.set(api.key, await api.get("/usage/budget")).get(api.key)), () => {});
  return element;
}
