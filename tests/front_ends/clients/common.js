// What every client's scenarios share. tests/front_ends/test_npm_clients.py starts the stack and sets the variables.

import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";

export const { TURNLANE_URL: url, TURNLANE_API_KEY: key } = process.env;
export const IMAGE = "iVBORw0KGgo=";

export async function api(path, body) {
  const request = { method: body ? "POST" : "GET", headers: { Authorization: `Bearer ${key}` }, body: JSON.stringify(body) };
  const response = await fetch(`${url}/v1${path}`, request);
  if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
  return response.json();
}

/** A new session, and the headers of a browser that has a token for it. */
export async function visitor(options = {}) {
  const id = randomUUID();
  return { id, headers: { Authorization: `Bearer ${(await api(`/sessions/${id}/tokens`, options)).token}` } };
}

export const stored = async (id) => (await api(`/sessions/${id}/messages`)).data.map((row) => row.message.content);
export const turns = async (id) => (await api(`/sessions/${id}/turns`)).data;
export const idle = (id) => until(async () => !(await api(`/sessions/${id}`)).busy);

export function toolRuns(id) {
  const lines = readFileSync("calls.log", { encoding: "utf8", flag: "a+" }).split("\n");
  return lines.filter((line) => line.startsWith(id)).map((line) => line.split(" ")[1]);
}

/** The scripted agent waits at `step` until `open` is called. */
export function gate() {
  const name = `gate-${randomUUID()}`;
  return { step: `gate ${name}`, open: () => writeFileSync(name, "") };
}

/** An input whose first attempt is abandoned, after some text, once `open` is called. */
export function restarting() {
  const { step, open } = gate();
  return { text: `say Your refund is @1;${step}@1;retry 0@1;say No refund@2`, open };
}

export async function until(condition) {
  for (const end = Date.now() + 60_000; !(await condition()); await pause(20)) {
    if (Date.now() > end) throw new Error(`Never true: ${condition}`);
  }
}

export async function run(scenarios) {
  await Promise.all(Object.entries(scenarios).map(([name, scenario]) => scenario().catch((error) => {
    console.error(`FAILED: ${name}\n`, error);
    process.exitCode = 1;
  })));
  console.log(`ran ${Object.keys(scenarios).length}`);
}
