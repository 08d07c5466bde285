// A number beside a link: how many items wait behind it.

import { h } from "../dom.js";
import { poll } from "../polling.js";

const MOST = 20;
// A new page starts with the last count, or the links beside it would jump on every click.
const latest = new Map();

/** `lists` are [path, query] pairs. It is hidden while they are empty. The pages report a server that is away. */
export function countBadge(api, lists, seconds) {
  const name = JSON.stringify([lists, api.allScopes || api.scope]);
  const element = h("span.count.warn", latest.get(name));
  poll(api.signal, seconds, async () => {
    const pages = await Promise.all(lists.map(([path, query]) => api.get(path, { ...query, all_scopes: api.allScopes, limit: MOST })));
    const total = pages.reduce((sum, page) => sum + page.data.length, 0);
    element.textContent = total ? `${total}${pages.some((page) => page.has_more) ? "+" : ""}` : "";
    latest.set(name, element.textContent);
  }, () => {});
  return element;
}
