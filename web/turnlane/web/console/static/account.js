// Signing in and out: whose key this tab uses.

import { Api } from "./api.js";
import { h } from "./dom.js";
import { forgetAllDrafts, useDraftsOf } from "./drafts.js";
import {
  forgetKey, forgetTabsKey, rememberedKey, signOutEveryTab, storeKey, tabsKey, takeKeyFromLink, wasSignedOut,
} from "./key.js";
import { useRole } from "./roles.js";
import { dialog, facts } from "./widgets/controls.js";
import { toast } from "./widgets/notices.js";

const isRefusal = (error) => error.status === 401 || error.status === undefined;
const describe = ({ key, tenant, role }) => `${tenant}, with the ${role} key that ends in ${key.slice(-4)}`;

/** `show` draws each state: `page(account)`, `signIn(error)`, `loading()` and `unreachable(error, tryAgain)`. */
export function signingIn(show) {
  let account = null;
  let checking = new AbortController();

  async function accountOf(key) {
    if (!/^[\x21-\x7e]+$/.test(key)) throw new Error("That is not an API key. Check what was pasted.");
    const api = new Api({ key, signal: checking.signal });
    const [{ tenant, operator, role }, agents] = await Promise.all([api.get("/status"), api.get("/agents")]);
    return { key, tenant, operator, role, agents: agents.data };
  }

  function enter(found, remember = false) {
    storeKey(found.key, { remember });
    account = found;
    useDraftsOf(account.tenant);
    useRole(account.role);
    show.page(account);
  }

  function leave(error) {
    checking.abort();
    checking = new AbortController();
    account = null;
    forgetTabsKey();
    forgetAllDrafts();
    show.signIn(error);
  }

  function refuse(key, error) {
    const isInUse = key === (tabsKey() ?? rememberedKey());
    forgetKey(key);
    if (isInUse) leave(error);
  }

  /** Anyone can send a link, so it replaces no key that still works unless the user agrees. */
  async function followLink(key) {
    const ifAnother = (kept) => kept && kept !== key &&
      accountOf(kept).catch((error) => (isRefusal(error) ? null : Promise.reject(error)));
    const [linked, present, remembered] = await Promise.all([accountOf(key), ifAnother(tabsKey()), ifAnother(rememberedKey())]);
    if (!present) {
      enter(linked, !remembered);
      if (remembered) toast(`Only this tab uses the link's key, of the tenant ${linked.tenant}. New tabs use the key that you had before.`, "warn");
      return;
    }
    enter(present);
    dialog({
      title: "Use the link's key?",
      fields: [
        facts([["Signed in as", describe(present)], ["The link is for", describe(linked)]]),
        h("p.quiet", "Tabs that are already open keep their keys."),
      ],
      dismiss: "Keep my key",
      confirm: "Use the link's key",
      submit: () => enter(linked, true),
    });
  }

  async function start(linked) {
    if (wasSignedOut()) leave();
    if (account && !linked) return show.page(account);
    const kept = tabsKey() ?? rememberedKey();
    if (!linked && !kept) return show.signIn();
    show.loading();
    try {
      await (linked ? followLink(linked) : enter(await accountOf(kept)));
    } catch (error) {
      if (error.name === "AbortError") return;
      if (!isRefusal(error)) {
        // The key may well be good, and a link's is no longer in the address.
        if (!kept) storeKey(linked, { remember: true });
        return show.unreachable(error, () => start(linked));
      }
      if (!linked) return refuse(kept, error);
      if (!kept) return show.signIn(error);
      toast(`The link's key was not used. ${error.message}`, "bad");
      await start();
    }
  }

  // A tab that comes back from the browser's history has missed the storage event.
  for (const event of ["storage", "pageshow"]) addEventListener(event, () => wasSignedOut() && leave());
  return {
    start: () => start(takeKeyFromLink()),
    signIn: async (key, { stay }) => enter(await accountOf(key), stay),
    signOut: () => (signOutEveryTab(), leave()),
    refuse,
  };
}
