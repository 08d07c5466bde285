// Numbers and times as people read them.

import { h } from "./dom.js";

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const secondsBetween = (start, end) => Math.max((new Date(end) - new Date(start)) / 1000, 0);
export const shortened = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);

export const percent = (share) => `${+(100 * share).toFixed(1)}%`;
/** One turn often costs far less than a cent. */
export const dollars = (amount) =>
  `$${amount.toLocaleString("en", amount && amount < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 })}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${+seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

function relative(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  if (seconds <= -1) return `in ${duration(Math.round(-seconds))}`;
  return seconds < 5 ? "just now" : `${duration(Math.round(seconds))} ago`;
}

/** "3 min ago", kept current, with the full time on hover. */
export const when = (time) => h("time", { datetime: time, title: new Date(time).toLocaleString() }, relative(time));

const length = (time) => duration(Math.max(Math.round(secondsBetween(time, Date.now())), 1));

/** "3 min": how long it has been since then, kept current. */
export const waited = (time) => h("time.waited", { datetime: time, title: `Since ${new Date(time).toLocaleString()}` }, length(time));

setInterval(() => {
  if (document.hidden) return;
  for (const element of document.querySelectorAll("time")) {
    const text = (element.matches(".waited") ? length : relative)(element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}, 1000);
