// Shows the page that the address names.

import { signingIn } from "./account.js";
import { currentAddress, link } from "./address.js";
import { Api } from "./api.js";
import { fill, h } from "./dom.js";
import { approvalsPage, waitingCount } from "./pages/approvals.js";
import { auditPage } from "./pages/audit.js";
import { channelsPage } from "./pages/channels.js";
import { clusterPage } from "./pages/cluster.js";
import { inboxCount, inboxPage } from "./pages/inbox.js";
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
import { may } from "./roles.js";
import { empty, loading } from "./widgets/notices.js";
import { topBar } from "./widgets/top_bar.js";

const SECTIONS = {
  inbox: { title: "Inbox", page: inboxPage, count: inboxCount },
  playground: { title: "Playground", page: playgroundPage, role: "full" },
  sessions: { title: "Sessions", page: sessionsPage, itemPage: sessionPage },
  approvals: { title: "Approvals", page: approvalsPage, count: waitingCount },
  queue: { title: "Queue", page: queuePage },
  channels: { title: "Channels", page: channelsPage },
  replays: { title: "Replays", page: replaysPage, itemPage: replayPage },
  rollouts: { title: "Rollouts", page: rolloutsPage, itemPage: rolloutPage },
  usage: { title: "Usage", page: usagePage },
  audit: { title: "Audit", page: auditPage, role: "full" },
  cluster: { title: "Cluster", page: clusterPage, forOperators: true },
};

const app = document.getElementById("app");
let leaving = new AbortController();

function leavePage() {
  leaving.abort();
  leaving = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function showPage(account) {
  leavePage();
  const sections = Object.fromEntries(Object.entries(SECTIONS).filter(([, { role = "read" }]) => may(role)));
  if (!currentAddress().section) history.replaceState(null, "", link("inbox"));
  const address = currentAddress();
  const section = Object.hasOwn(SECTIONS, address.section) ? SECTIONS[address.section] : null;
  const page = may(section?.role ?? "read") ? ((address.id ? section?.itemPage : section?.page) ?? missingPage) : closedPage;
  const onRefusedKey = (error) => access.refuse(account.key, error);
  const api = new Api({ key: account.key, scope: address.scope, allScopes: address.allScopes, signal: leaving.signal, onRefusedKey });
  document.title = [address.id, section?.title, "Turnlane"].filter(Boolean).join(" · ");
  const main = h("main", { tabindex: -1 }, page({ api, account, ...address }));
  fill(app, topBar(sections, address, account, api, access.signOut), main);
  scrollTo(0, 0);
  (main.querySelector("[data-first-focus]") ?? main).focus({ preventScroll: true });
}

function showSignIn(error) {
  leavePage();
  document.title = "Sign in · Turnlane";
  fill(app, signInPage(access.signIn, error));
  app.querySelector("input").focus();
}

const wayBack = () => h("a", { href: link("inbox") }, "Open the inbox");
const missingPage = () => empty("There is no such page", wayBack());
const closedPage = ({ account }) => empty("This page needs a full key", `Your key has the role ${account.role}. `, wayBack());

const access = signingIn({
  page: showPage,
  signIn: showSignIn,
  loading: () => (leavePage(), fill(app, loading())),
  unreachable: (error, tryAgain) => fill(app, empty(error.message, h("button", { onclick: tryAgain }, "Try again"))),
});
addEventListener("hashchange", access.start);
access.start();
