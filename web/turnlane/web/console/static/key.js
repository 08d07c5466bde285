// Where the API key is kept: in this tab, or in this browser for those who stay signed in.

const NAME = "turnlane.key";

export const storedKey = () => sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);

export function storeKey(key, { stay }) {
  sessionStorage.removeItem(NAME);
  (stay ? localStorage : sessionStorage).setItem(NAME, key);
}

export function forgetKey() {
  sessionStorage.removeItem(NAME);
  localStorage.removeItem(NAME);
}

/** The key of a sign-in link, if this is one. It is taken out of the address and of the tab's history. */
export function takeKeyFromLink() {
  if (!location.hash.startsWith("#key=")) return null;
  const key = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key");
  history.replaceState(null, "", location.pathname);
  return key;
}
