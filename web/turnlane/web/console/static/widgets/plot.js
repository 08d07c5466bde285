// A small plot of values over time, which can be read by pointing at it.

import { fill, h, svg } from "../dom.js";
import { duration } from "../format.js";

const WIDTH = 600;
const HEIGHT = 100;

function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [1, 2, 4, 6, 8, 10].find((step) => step * magnitude >= value);
}

/** A top that `format` writes exactly, and half of it too. 200 s would read "3 min", and its half "1 min". */
function topFor(value, format) {
  const unit = (format === duration && [86_400, 3600, 60].find((seconds) => value > seconds)) || 1;
  return unit * roundUp(value / unit);
}

/** Times of day, with their dates unless all are of today. */
function clockFor(times) {
  const isToday = (time) => new Date(time).toDateString() === new Date().toDateString();
  const clock = (time) => new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });
  const date = (time) => new Date(time).toLocaleDateString([], { month: "short", day: "numeric" });
  const isShort = new Date(times.at(-1)) - new Date(times[0]) < 12 * 3_600_000;
  return isShort && times.every(isToday) ? clock : (time) => `${date(time)}\n${clock(time)}`;
}

/** Which of the times the axis names. A few of even number have none near the middle, where its label would stand. */
function labelled(length) {
  const hasMiddle = length % 2 === 1 || length > 10;
  return [...new Set([0, hasMiddle ? length >> 1 : 0, length - 1])];
}

/** Runs of [x, y]. A null value, such as the latency of no turns, breaks the line. */
function runsOf(values, top) {
  const runs = [[]];
  values.forEach((value, index) => {
    if (value === null) runs.push([]);
    else runs.at(-1).push([(index / (values.length - 1 || 1)) * WIDTH, HEIGHT - (value / top) * HEIGHT]);
  });
  return runs.filter((run) => run.length);
}

function drawSeries({ values, tone }, top) {
  const runs = runsOf(values, top);
  const line = runs.map((run) => `M${run[0]}L${run.join("L")}`).join("");
  const area = runs.map((run) => `M${run[0][0]},${HEIGHT}L${run.join("L")}V${HEIGHT}`).join("");
  const dots = runs.filter((run) => run.length === 1).map(([point]) => `M${point}h0`).join("");
  return svg(`g.${tone}`, svg("path.area", { d: area }), svg("path.line", { d: line }), svg("path.line.dots", { d: dots }));
}

/** `series` are {name, tone, values}, with one value for each of `times`. With `always`, one is drawn even if all zero. */
export function plot({ title, times, series, format, leastTop, formatTime = clockFor(times) }) {
  const highest = Math.max(0, ...series.flatMap(({ values }) => values));
  const top = topFor(Math.max(highest, leastTop), format);
  const legend = h("div.legend");
  const showLegend = (index) => fill(legend,
    series.map(({ name, tone, values }) =>
      h(`span.${tone}`, h("i"), name, values[index] != null && h("b", format(values[index])))),
    index >= 0 && h("span", formatTime(times[index])));
  const onpointermove = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    showLegend(Math.round(((clientX - left) / width) * (times.length - 1)));
  };
  showLegend();
  const picture = svg("svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img",
      "aria-label": `${title}: at most ${format(highest)}`, onpointermove, onpointerleave: () => showLegend(),
    },
    svg("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0,${y}H${WIDTH}`).join("") }),
    series.map((one, index) => (index === 0 || one.always || one.values.some(Boolean)) && drawSeries(one, top)));
  return h("figure.card.plot",
    h("figcaption", h("h2", title), legend),
    h("div.y-axis", h("span", format(top)), h("span", format(top / 2)), h("span", "0")),
    picture,
    h("div.x-axis", labelled(times.length).map((index) => h("span", formatTime(times[index])))));
}
