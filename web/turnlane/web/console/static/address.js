// The page, its filters and the scope live in the fragment: #/sessions/ID?scope=S. It never reaches a server.

export function currentAddress() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const [section, id] = path.split("/");
  const params = new URLSearchParams(query);
  // Unlike decodeURIComponent, this does not throw on a link that was cut short.
  const decoded = id && new URLSearchParams(`id=${id.replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("id");
  return { section, id: decoded, params, scope: params.get("scope") ?? "" };
}

/** A link that stays in the current scope. Empty parameters are left out, and a list repeats its name. */
export function link(section, id, params = {}) {
  const pairs = Object.entries({ scope: currentAddress().scope, ...params })
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value);
  const query = pairs.length ? `?${new URLSearchParams(pairs)}` : "";
  return `#/${section}${id ? `/${encodeURIComponent(id)}` : ""}${query}`;
}

export function go(address) {
  location.hash = address;
}

/** Note a page's own choices, so that a reload or the back button finds them. The page is not drawn again. */
export function keepInAddress(params) {
  const { section, id } = currentAddress();
  history.replaceState(null, "", link(section, id, params));
}
