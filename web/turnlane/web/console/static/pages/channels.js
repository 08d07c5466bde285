// The tenant's channels, and whether each receives and sends.

import { link } from "../address.js";
import { h } from "../dom.js";
import { number, when } from "../format.js";
import { pageHeading } from "../widgets/controls.js";
import { badge, empty } from "../widgets/notices.js";
import { pagedTable } from "../widgets/table.js";

const none = (text) => h("span.quiet", text);

function undelivered(channel) {
  const counts = ["pending", "failed", "unknown"].filter((status) => channel[status]);
  const text = counts.map((status) => `${number(channel[status])} ${status}`).join(", ");
  return channel.failed || channel.unknown ? h("a", { href: link("inbox") }, text) : text || none("None");
}

const COLUMNS = {
  Channel: ({ id }) => h("span.name", id),
  Kind: ({ kind, poll }) => [h("div", kind), none(poll ? "polling" : "webhook")],
  Agent: ({ agent }) => agent,
  Health: ({ status, problems }) => h("div", badge(status), problems.map((text) => h("p", text))),
  "Last received": ({ received_at: time }) => (time ? when(time) : none("Never")),
  "Last sent": ({ sent_at: time }) => (time ? when(time) : none("Never")),
  "Undelivered replies": undelivered,
};

export const channelsPage = ({ api }) =>
  h("div.page",
    pageHeading("Channels", "The messaging apps that your customers write from."),
    pagedTable(api, {
      path: "/channels",
      columns: COLUMNS,
      whenEmpty: empty("No channels yet", "Add Telegram, WhatsApp or Slack under [channels.NAME] in turnlane.toml."),
    }));
