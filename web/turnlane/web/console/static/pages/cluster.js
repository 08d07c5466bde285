// The whole installation, for operator keys: backlog, plots, workers and shards.

import { keepInAddress, link } from "../address.js";
import { fill, h, remembered } from "../dom.js";
import { count, duration, number, when } from "../format.js";
import { poll } from "../polling.js";
import { pageHeading, select, tile } from "../widgets/controls.js";
import { badge, empty, errorSlot, loading } from "../widgets/notices.js";
import { table } from "../widgets/table.js";
import { clusterPlots } from "./cluster_plots.js";

const PERIODS = [["15", "Last 15 minutes"], ["60", "Last hour"], ["360", "Last 6 hours"], ["1440", "Last day"]];
// No red, which would read as a failure.
const HUES = [225, 150, 40, 280, 190, 85, 320];

/** Its number tells a worker's shards apart where colour does not. */
function marker(worker, title) {
  const element = h(`span.shard.${worker ? "owned" : "unowned"}`, { title }, worker?.number ?? "–");
  if (worker) element.style.setProperty("--hue", HUES[(worker.number - 1) % HUES.length]);
  return element;
}

const WORKER_COLUMNS = {
  Worker: (worker) => h("div.worker", marker(worker), h("span", worker.id), worker.draining && badge("draining")),
  Process: (worker) => `${worker.host}, pid ${worker.pid}`,
  Slots: ({ busy_slots: busy, slots }) =>
    h("div.progress", h("progress", { max: slots, value: busy, "aria-label": "Busy slots" }), `${busy} of ${slots}`),
  Shards: (worker) => worker.shards.length,
  Agents: (worker) => worker.agents.map((agent) => h("span.tag", agent)),
  Started: (worker) => when(worker.started_at),
};

function shardMap(shards, workers) {
  const owners = new Map(workers.flatMap((worker) => worker.shards.map((shard) => [shard, worker])));
  return Array.from({ length: shards }, (_, shard) =>
    marker(owners.get(shard), `Shard ${shard}: ${owners.get(shard)?.id ?? "no worker"}`));
}

function tiles({ backlog, workers, pending_deliveries: pending }) {
  const slots = workers.reduce((total, worker) => total + worker.slots, 0);
  return [
    tile("Workers", number(workers.length), count(slots, "slot")),
    tile("Running", number(backlog.running), "Turns, at this moment"),
    tile("Queued", number(backlog.queued),
      backlog.queued ? `The oldest for ${duration(backlog.oldest_seconds)}` : "Nothing waits"),
    tile("Replay backlog", number(backlog.replay_queued), "Live turns go first"),
    tile("Pending callbacks", number(pending), "Not yet delivered"),
  ];
}

const inQueue = (show, text) => h("a.beside", { href: link("queue", null, { show }) }, text);

export function clusterPage({ api, account, params }) {
  if (!account.operator) {
    return empty("This page needs an operator key", h("code", "turnlane keys create --operator"), " makes one.");
  }
  const [statusProblem, plotProblem] = [errorSlot(), errorSlot()];
  const [figures, plots, map, workersCard] = [h("div.tiles", loading()), h("div.plots"), h("div.shards"), h("div.card")];
  const workers = table(WORKER_COLUMNS);
  const noWorkers = empty("No worker is running", "Turns are accepted and kept. Start ", h("code", "turnlane worker"), " to run them.");
  const [drawTiles, drawMap] = [remembered(tiles), remembered(shardMap)];
  let plotting = new AbortController();

  function startPlots() {
    plotting.abort();
    plotting = new AbortController();
    const [reader, minutes] = [api.until(plotting.signal), period.value];
    const draw = async () => fill(plots, clusterPlots(await reader.get("/status/samples", { minutes }), minutes));
    poll(reader.signal, 10, draw, plotProblem.show);
  }

  const onchange = () => (keepInAddress({ minutes: period.value }), startPlots());
  const period = select({ "aria-label": "Period", onchange }, PERIODS, params.get("minutes"));
  startPlots();
  poll(api.signal, 2, async () => {
    const status = await api.get("/status");
    const numbered = status.workers.toSorted((one, other) => one.number - other.number);
    workers.show(numbered);
    fill(figures, drawTiles(status));
    fill(workersCard, numbered.length ? workers.element : noWorkers);
    fill(map, drawMap(status.shards, numbered.map(({ id, number, shards }) => ({ id, number, shards }))));
  }, statusProblem.show);

  return h("div.page",
    pageHeading("Cluster", "The whole installation, across all tenants. The plots leave out replays.",
      inQueue("failed", "Failed turns"), inQueue("pending-callbacks", "Stuck callbacks"), period),
    statusProblem.element, figures, plotProblem.element, plots, workersCard,
    h("section.card.padded.stack",
      h("div", h("h2", "Shards"), h("p.quiet", "Each square is a shard, with the number of the worker that owns it.")), map));
}
