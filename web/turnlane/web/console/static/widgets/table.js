// Tables, and lists of the API shown as tables that keep themselves current.

import { fill, h, redraw, remembered } from "../dom.js";
import { poll } from "../polling.js";
import { action } from "./controls.js";
import { errorSlot, loading } from "./notices.js";

const PAGE = 50;
const LARGEST_PAGE = 1000;

/** Sessions of two scopes can have the same id. */
const keyOf = ({ scope, id }) => JSON.stringify([scope, id]);

/** `columns` maps each heading to a function of the item. A row is drawn again only if its item changes. */
export function table(columns) {
  const names = Object.keys(columns);
  const body = h("tbody");
  const newRow = (row = h("tr")) =>
    remembered((item) => redraw(row, names.map((name) => h("td", { "data-label": name }, columns[name](item)))));
  let rows = new Map();
  return {
    element: h("table", h("thead", h("tr", names.map((name) => h("th", { scope: "col" }, name)))), body),
    show(items) {
      rows = new Map(items.map(keyOf).map((key) => [key, rows.get(key) ?? newRow()]));
      fill(body, items.map((item) => rows.get(keyOf(item))(item)));
    },
  };
}

function withScopeColumn(columns) {
  const [first, ...rest] = Object.entries(columns);
  return Object.fromEntries([first, ["Scope", ({ scope }) => scope || h("span.quiet", "none")], ...rest]);
}

/** With `scoped`, the list is of all scopes when the page is, and then has a column that names each row's. */
export const pagedTable = (api, { columns, ...list }) =>
  pagedList(api, { ...list, rows: table(list.scoped && api.allScopes ? withScopeColumn(columns) : columns) }).element;

/** `rows` draws the items, as a `table` does. The `refresh` that this returns reads them again at once. */
export function pagedList(api, { path, query, rows, whenEmpty, seconds = 4, scoped = false }) {
  const allScopes = scoped && api.allScopes;
  const problem = errorSlot();
  const content = h("div.card", loading());
  let wanted = PAGE;
  let listed = 0;
  let shown = 0;
  let reads = 0;

  /** Reads all the rows that are to be shown, from the top, so that a long list stays as current as a short one. */
  async function refresh() {
    const read = ++reads;
    const items = new Map();
    let page;
    do {
      const limit = Math.min(wanted - items.size, LARGEST_PAGE);
      page = await api.get(path, { all_scopes: allScopes, ...query, limit, after: page?.next_cursor });
      for (const item of page.data) items.set(keyOf(item), item);
    } while (page.has_more && items.size < wanted);
    // A slow answer must not undo a later one.
    if (read < shown) return;
    [shown, listed] = [read, items.size];
    rows.show([...items.values()]);
    fill(content, items.size ? rows.element : whenEmpty, page.has_more && more);
  }

  const more = h("div.more", action("Show more", () => {
    wanted = listed + PAGE;
    return refresh();
  }));
  poll(api.signal, seconds, refresh, (error) => {
    problem.show(error);
    content.hidden = Boolean(error) && !shown;
  });
  // The poll reports a failure that lasts.
  return { element: h("div.stack", problem.element, content), refresh: () => refresh().catch(() => {}) };
}
