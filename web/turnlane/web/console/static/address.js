// The page, its filters and the scope live in the fragment: #/sessions/ID?scope=S. It never reaches a server.
// With no `scope`, lists show all scopes. An item opened from such a list has `from=all`, so its links lead back there.

export function currentAddress() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const [section, id] = path.split("/");
  const params = new URLSearchParams(query);
  // Unlike decodeURIComponent, this does not throw on a link that was cut short.
  const decoded = id && new URLSearchParams(`id=${id.replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("id");
  const allScopes = !params.has("scope") || params.get("from") === "all";
  return { section, id: decoded, params, scope: params.get("scope") ?? "", allScopes };
}

/** The parameters that say where a link leads. `scope` is that of an item, or a choice; null chooses all scopes. */
function scopePairs(id, scope) {
  const now = currentAddress();
  if (scope === null) return [];
  if (now.allScopes && id) {
    const own = scope ?? now.scope;
    return own ? [["scope", own], ["from", "all"]] : [];
  }
  return now.allScopes && scope === undefined ? [] : [["scope", scope ?? now.scope]];
}

/** A link that keeps the choice of scope. Empty parameters are left out, and a list repeats its name. */
export function link(section, id, { scope, ...params } = {}) {
  const pairs = Object.entries(params)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value);
  const query = String(new URLSearchParams([...scopePairs(id, scope), ...pairs]));
  return `#/${section}${id ? `/${encodeURIComponent(id)}` : ""}${query && `?${query}`}`;
}

export function go(address) {
  location.hash = address;
}

/** Note a page's own choices, so that a reload or the back button finds them. The page is not drawn again. */
export function keepInAddress(params) {
  const { section, id } = currentAddress();
  history.replaceState(null, "", link(section, id, params));
}
