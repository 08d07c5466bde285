// Who is waiting for a person: one card for each session, the longest wait first.

import { go, link } from "../address.js";
import { replyDialog } from "../conversation/reply_dialog.js";
import { myName, withName } from "../conversation/staff_name.js";
import { KINDS, drawItem, handBackButton, ownership } from "../conversation/waiting.js";
import { fill, h, redraw, remembered } from "../dom.js";
import { waited } from "../format.js";
import { needs } from "../roles.js";
import { action, pageHeading, select } from "../widgets/controls.js";
import { countBadge } from "../widgets/counts.js";
import { badge, empty } from "../widgets/notices.js";
import { pagedList } from "../widgets/table.js";

const TABS = { open: "Waiting", unassigned: "Nobody's", mine: "Mine", dismissed: "Dismissed" };

export const inboxCount = (api) => countBadge(api, [["/inbox", {}]], 5);

function drawCard(api, items, refresh) {
  const [{ session_id: id, scope, since, paused, dismissed }] = items;
  const own = api.inScope(scope);
  return [
    h("header",
      h("strong.wait", { title: "The longest wait in this session" }, waited(since)),
      h("a.name", { href: link("sessions", id, { scope }) }, id),
      api.allScopes && scope && h("span.tag", scope),
      paused && badge("paused"),
      h("div.buttons", !dismissed && ownership(own, items, refresh),
        needs("support", action("Reply…", () => replyDialog(own, id, refresh), "small.primary")),
        !dismissed && handBackButton(own, items, refresh))),
    items.map((item) => drawItem(own, item, refresh)),
  ];
}

/** A card is drawn again only if its items change, so a button that is about to be pressed stays. */
function cards(api, refresh) {
  const element = h("div.inbox");
  const newCard = (card = h("article.waiting")) => remembered((items) => redraw(card, drawCard(api, items, refresh)));
  let drawers = new Map();
  return {
    element,
    show(items) {
      const sessions = Map.groupBy(items, ({ scope, session_id: id }) => JSON.stringify([scope, id]));
      drawers = new Map([...sessions.keys()].map((key) => [key, drawers.get(key) ?? newCard()]));
      fill(element, [...sessions].map(([key, own]) => drawers.get(key)(own, myName())));
    },
  };
}

export function inboxPage({ api, params }) {
  const show = Object.hasOwn(TABS, params.get("show")) ? params.get("show") : "open";
  const kind = params.get("kind");
  const tabs = h("nav.tabs", { "aria-label": "Lists" }, Object.entries(TABS).map(([name, title]) =>
    h("a", {
      href: link("inbox", null, { show: name, kind }),
      "aria-current": name === show && "page",
      "data-first-focus": name === params.get("show"),
    }, title)));
  const kinds = select({ "aria-label": "Kind", onchange: ({ target }) => go(link("inbox", null, { show, kind: target.value })) },
    [["", "All kinds"], ...Object.entries(KINDS).map(([name, [title]]) => [name, title])], kind);
  const content = h("div");

  function showList() {
    const list = pagedList(api, {
      path: "/inbox",
      query: { kind, unassigned: show === "unassigned", dismissed: show === "dismissed", assignee: show === "mine" && myName() },
      rows: cards(api, () => list.refresh()),
      scoped: true,
      seconds: 2,
      whenEmpty: show === "open" && !kind
        ? empty("Nobody is waiting", "Handovers, unanswered messages, approvals, unknown calls and lost replies come here as they happen. ",
          needs("full", h("a", { href: link("playground") }, "Try an agent in the Playground.")))
        : empty("Nothing is in this list"),
    });
    fill(content, list.element);
  }

  if (show === "mine" && !myName()) fill(content, h("div.card", empty("Who are you?", action("Give your name", () => withName(showList)))));
  else showList();
  return h("div.page",
    pageHeading("Inbox", `Who is waiting for a person, ${api.allScopes ? "in all scopes" : "in this scope"}. The longest wait is first.`, kinds),
    tabs, content);
}
