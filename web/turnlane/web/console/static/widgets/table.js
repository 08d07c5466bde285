// Tables, and lists of the API shown as tables that keep themselves current.

import { fill, h, redraw, remembered } from "../dom.js";
import { poll } from "../polling.js";
import { action } from "./controls.js";
import { errorSlot, loading } from "./notices.js";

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
      rows = new Map(items.map(({ id }) => [id, rows.get(id) ?? newRow()]));
      fill(body, items.map((item) => rows.get(item.id)(item)));
    },
  };
}

export function pagedTable(api, { path, query, columns, whenEmpty, seconds = 4 }) {
  const rows = table(columns);
  const problem = errorSlot();
  const content = h("div.card", loading());
  const readPage = (after) => api.get(path, { ...query, limit: 50, after });
  let items = new Map();
  let after = null;
  let isFirstPage = true;

  function add(page) {
    for (const item of page.data) items.set(item.id, item);
    after = page.last_id;
    rows.show([...items.values()]);
    fill(content, items.size ? rows.element : whenEmpty, page.has_more && more);
  }

  async function refresh() {
    // Someone who has paged on is reading, and would lose their place.
    const page = isFirstPage && (await readPage());
    if (!isFirstPage) return;
    items = new Map();
    add(page);
  }

  const more = h("div.more", action("Show more", async () => {
    const page = await readPage(after);
    isFirstPage = false;
    add(page);
  }));
  poll(api.signal, seconds, refresh, (error) => {
    problem.show(error);
    content.hidden = Boolean(error) && !items.size;
  });
  return h("div.stack", problem.element, content);
}
