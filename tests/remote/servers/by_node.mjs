// The TypeScript example's server, with the shop's tools.

import { appendFileSync, existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { serve } from "./serve.js";

const parameters = { type: "object", properties: { order: { type: "string" } }, required: ["order"] };
const note = (line) => appendFileSync("ledger.txt", `${line}\n`);

async function refund({ order }) {
  note(`refund ${order}`);
  return `refunded ${order}`;
}

async function hold({ order }) {
  note(`hold ${order}`);
  while (!existsSync(`release ${order}`)) await setTimeout(50);
  return `held ${order}`;
}

const tools = Object.entries({ refund, hold, wire: hold }).map(([name, run]) => [name, { description: name, parameters, run }]);
serve(Number(process.env.PORT), "You work in a shop.", process.env.OWN_TOOLS ? Object.fromEntries(tools) : {});
