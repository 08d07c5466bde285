// Where the API key is kept. Each tab has its own, and a new tab starts with the one that the browser remembers.

import { randomHex } from "./api.js";

const KEY = "turnlane.key";
// Sign out gives this a new value in local storage. A tab whose copy differs signed in before that, even if the
// tab was asleep or on another site at the time.
const SIGN_OUT = "turnlane.sign-out";

export const tabsKey = () => sessionStorage.getItem(KEY);
export const rememberedKey = () => localStorage.getItem(KEY);

export function storeKey(key, { remember }) {
  sessionStorage.setItem(KEY, key);
  sessionStorage.setItem(SIGN_OUT, localStorage.getItem(SIGN_OUT) ?? "");
  if (remember) localStorage.setItem(KEY, key);
}

/** Forgets this one key. Tabs with another go on. */
export function forgetKey(key) {
  for (const storage of [sessionStorage, localStorage]) if (storage.getItem(KEY) === key) storage.removeItem(KEY);
}

/** Removes all that the console keeps in the browser, and makes `wasSignedOut` true in every tab. */
export function signOutEveryTab() {
  for (const name of Object.keys(localStorage)) if (name.startsWith("turnlane.")) localStorage.removeItem(name);
  localStorage.setItem(SIGN_OUT, randomHex(8));
}

export function wasSignedOut() {
  const latest = localStorage.getItem(SIGN_OUT);
  return Boolean(tabsKey() && latest) && latest !== sessionStorage.getItem(SIGN_OUT);
}

export const forgetTabsKey = () => sessionStorage.removeItem(KEY);

/** The key of a sign-in link, if this is one. It is taken out of the address and of the tab's history. */
export function takeKeyFromLink() {
  if (!location.hash.startsWith("#key=")) return null;
  const key = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key");
  history.replaceState(null, "", location.pathname);
  return key;
}
