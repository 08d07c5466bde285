// Submits a message, streams the reply, and verifies its callback. `npm run types` writes turnlane.d.ts.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { EventSourceParserStream } from "eventsource-parser/stream";
import createClient from "openapi-fetch";
import { Webhook } from "standardwebhooks";
import type { components, paths } from "./turnlane.js";

type Schemas = components["schemas"];

const { TURNLANE_URL, TURNLANE_API_KEY, TURNLANE_WEBHOOK_SECRET = "" } = process.env;
const api = createClient<paths>({
  baseUrl: TURNLANE_URL,
  headers: { Authorization: `Bearer ${TURNLANE_API_KEY}` },
});
const webhook = new Webhook(TURNLANE_WEBHOOK_SECRET);

const receiver = createServer(async (request, response) => {
  try {
    const headers = request.headers as Record<string, string>;
    const { data: turn } = webhook.verify(await text(request), headers) as { data: Schemas["Turn"] };
    console.log(`\nCallback, ${turn.status}: ${turn.output_text ?? turn.error?.message}`);
    response.end();
    receiver.close();
  } catch {
    response.writeHead(401).end();
  }
}).listen(0, "127.0.0.1");
await once(receiver, "listening");

const { data: turn, error } = await api.POST("/v1/sessions/{session_id}/turns", {
  params: { path: { session_id: "typescript" }, header: { "Idempotency-Key": randomUUID() } },
  body: {
    input: process.argv[2] ?? "Where is order A7?",
    callback_url: `http://127.0.0.1:${(receiver.address() as AddressInfo).port}/`,
  },
});
if (!turn) throw new Error(error.error.message);

const { data: stream } = await api.GET("/v1/turns/{turn_id}/events", {
  params: { path: { turn_id: turn.id } },
  parseAs: "stream",
});
const frames = stream!.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
for await (const frame of frames) {
  const event = { ...frame, data: JSON.parse(frame.data) } as Schemas["TurnStreamEvent"];
  if (event.event === "delta") process.stdout.write(event.data.text);
  if (event.event === "reset") console.log(" [taken back]");
  if (event.event === "tool_call") console.log(`[calls ${event.data.name}]`);
}
