// Signs in, and shows the page that the address names.

import { currentAddress, link } from "./address.js";
import { Api } from "./api.js";
import { fill, h } from "./dom.js";
import { forgetAllDrafts, useDraftsOf } from "./drafts.js";
import { forgetKey, storedKey, storeKey, takeKeyFromLink } from "./key.js";
import { approvalsPage } from "./pages/approvals.js";
import { clusterPage } from "./pages/cluster.js";
import { playgroundPage } from "./pages/playground.js";
import { queuePage } from "./pages/queue.js";
import { replayPage } from "./pages/replay.js";
import { replaysPage } from "./pages/replays.js";
import { rolloutPage } from "./pages/rollout.js";
import { rolloutsPage } from "./pages/rollouts.js";
import { sessionPage } from "./pages/session.js";
import { sessionsPage } from "./pages/sessions.js";
import { signInPage } from "./pages/sign_in.js";
import { usagePage } from "./pages/usage.js";
import { empty, loading } from "./widgets/notices.js";
import { topBar } from "./widgets/top_bar.js";

const SECTIONS = {
  playground: { title: "Playground", page: playgroundPage },
  sessions: { title: "Sessions", page: sessionsPage, itemPage: sessionPage },
  approvals: { title: "Approvals", page: approvalsPage },
  queue: { title: "Queue", page: queuePage },
  replays: { title: "Replays", page: replaysPage, itemPage: replayPage },
  rollouts: { title: "Rollouts", page: rolloutsPage, itemPage: rolloutPage },
  usage: { title: "Usage", page: usagePage },
  cluster: { title: "Cluster", page: clusterPage, forOperators: true },
};

const app = document.getElementById("app");
let account = null;
let leaving = new AbortController();

function leavePage() {
  leaving.abort();
  leaving = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

async function signIn(key, keeping) {
  if (!/^[\x21-\x7e]+$/.test(key)) throw new Error("That is not an API key. Check what was pasted.");
  const api = new Api({ key });
  const [{ tenant, operator }, agents] = await Promise.all([api.get("/status"), api.get("/agents")]);
  if (keeping) storeKey(key, keeping);
  account = { key, tenant, operator, agents: agents.data };
  useDraftsOf(tenant);
  showPage();
}

function showSignIn(error) {
  leavePage();
  account = null;
  document.title = "Sign in · Turnlane";
  fill(app, signInPage(signIn, error));
  app.querySelector("input").focus();
}

function signOut(error) {
  forgetKey();
  forgetAllDrafts();
  showSignIn(error);
}

function showPage() {
  leavePage();
  if (!currentAddress().section) history.replaceState(null, "", link("playground"));
  const address = currentAddress();
  const section = Object.hasOwn(SECTIONS, address.section) ? SECTIONS[address.section] : null;
  const page = (address.id ? section?.itemPage : section?.page) ?? missingPage;
  const api = new Api({ key: account.key, scope: address.scope, allScopes: address.allScopes, signal: leaving.signal, onRefusedKey: signOut });
  document.title = [address.id, section?.title, "Turnlane"].filter(Boolean).join(" · ");
  const main = h("main", { tabindex: -1 }, page({ api, account, ...address }));
  fill(app, topBar(SECTIONS, address, account, api, () => signOut()), main);
  scrollTo(0, 0);
  (main.querySelector("[data-first-focus]") ?? main).focus({ preventScroll: true });
}

const missingPage = () => empty("There is no such page", h("a", { href: link("playground") }, "Open the playground"));

async function start() {
  const linked = takeKeyFromLink();
  if (account && !linked) return showPage();
  const key = linked || storedKey();
  if (!key) return showSignIn();
  fill(app, loading());
  try {
    await signIn(key, linked && { stay: true });
  } catch (error) {
    if (error.status === 401 && !linked) return signOut(error);
    if (error.status === 401 || error.status === undefined) return showSignIn(error);
    // The key may well be good, and a link's is no longer in the address.
    if (linked) storeKey(key, { stay: true });
    fill(app, empty(error.message, h("button", { onclick: start }, "Try again")));
  }
}

addEventListener("hashchange", start);
// Signing out in one tab must not leave the others open.
addEventListener("storage", () => account && !storedKey() && signOut());
start();
