// Compiled against the types that openapi-typescript makes of /openapi.json.

import type { components, paths } from "./api";

type EventOf<Path extends "/v1/turns/{turn_id}/events" | "/v1/sessions/{session_id}/events"> =
  paths[Path]["get"]["responses"][200]["content"]["text/event-stream"];

export function ofTurn(event: EventOf<"/v1/turns/{turn_id}/events">): string {
  if (event.event === "delta") return event.data.text;
  if (event.event === "tool_call") return event.data.name;
  // @ts-expect-error A result has no name.
  if (event.event === "tool_result") return event.data.name;
  return event.event === "done" ? event.data.status : "";
}

export function ofSession(event: EventOf<"/v1/sessions/{session_id}/events">): string[] {
  return event.event === "replaced" ? event.data.turn_ids : event.event === "delta" ? [event.data.turn_id] : [];
}

type Turn = components["schemas"]["Turn"];

export function ofStatus(turn: Turn): boolean {
  // @ts-expect-error There is no such status.
  if (turn.status === "done") return true;
  // @ts-expect-error Nor such a role.
  if (turn.input[0].role === "bot") return true;
  return turn.status === "completed" && turn.output?.[0].tool_calls?.[0].function.name === "refund";
}
