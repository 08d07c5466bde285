// Throughput, backlog and latency, from the ten-second samples.

import { duration, number } from "../format.js";
import { plot } from "../widgets/plot.js";

const MAX_POINTS = 90;

const sum = (samples, of) => samples.reduce((total, sample) => total + of(sample), 0);

/** Equal spans of time, each with its samples. There is no sample for a time when no process was running. */
function spansOf({ data, seconds_per_sample: step }, minutes) {
  const seconds = Math.ceil((minutes * 60) / MAX_POINTS / step) * step;
  // The period begins inside a span, which would look emptier than it was.
  const length = Math.floor((minutes * 60) / seconds) - 1;
  // By the server's clock, which the browser's may not agree with.
  const now = new Date(data.at(-1)?.at ?? Date.now());
  // The last span ends with the last whole sample: one still being filled would look like a drop.
  const start = Math.floor(now / step / 1000) * step * 1000 - length * seconds * 1000;
  const spans = Array.from({ length }, () => []);
  for (const sample of data) spans[Math.floor((new Date(sample.at) - start) / seconds / 1000)]?.push(sample);
  return { spans, seconds, times: spans.map((_, index) => start + (index + 1) * seconds * 1000) };
}

export function clusterPlots(samples, minutes) {
  const { spans, seconds, times } = spansOf(samples, minutes);
  const perMinute = (name) => spans.map((span) => (sum(span, (sample) => sample[name]) * 60) / seconds);
  const mean = (name) => spans.map((span) => {
    const turns = sum(span, (sample) => sample.turns);
    return turns ? sum(span, (sample) => sample[name] * sample.turns) / turns : null;
  });
  // A backlog is true as soon as it is counted, so the last span takes the newest sample too.
  const backlog = spans.with(-1, [...spans.at(-1), ...samples.data.slice(-1)])
    .map((span) => (span.length ? Math.max(...span.map((sample) => sample.backlog)) : null));
  return [
    plot({
      title: "Turns a minute", times, format: number, leastTop: 10,
      series: [{ name: "ended", tone: "busy", values: perMinute("turns") }, { name: "failed", tone: "bad", values: perMinute("failed") }],
    }),
    plot({ title: "Backlog", times, format: number, leastTop: 10, series: [{ name: "queued turns", tone: "warn", values: backlog }] }),
    plot({
      title: "Mean latency", times, format: duration, leastTop: 0.1,
      series: [{ name: "turn", tone: "busy", values: mean("mean_seconds") }, { name: "wait", tone: "warn", values: mean("mean_wait_seconds") }],
    }),
  ];
}
