// A model and its tools, served over AG-UI. Most agent frameworks have an adapter that does this for you.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { EventType } from "@ag-ui/core";
import type { Event, Message, RunAgentInput, TokenUsage, UserMessage } from "@ag-ui/core";
import { EventEncoder } from "@ag-ui/encoder";
import OpenAI from "openai";

type Tool = { description: string; parameters: Record<string, unknown>; run(input: any): Promise<string> };
type Tools = Record<string, Tool>;
type Chat = OpenAI.ChatCompletionMessageParam[];
type Part = Exclude<UserMessage["content"], string>[number];

// Turnlane retries a run that fails, and gives it the calls that have finished.
const openai = new OpenAI({ maxRetries: 0 });
const model = process.env.MODEL ?? "gpt-4o";

function asPart(part: Part): OpenAI.ChatCompletionContentPart {
  if (part.type !== "image") return { type: "text", text: part.type === "text" ? part.text : "[a file]" };
  const { source } = part;
  const url = source.type === "data" ? `data:${source.mimeType};base64,${source.value}` : source.value;
  return { type: "image_url", image_url: { url } };
}

function asChat(message: Message): Chat {
  switch (message.role) {
    case "assistant":
      return [{ role: "assistant", content: message.content, tool_calls: message.toolCalls }];
    case "tool":
      return [{ role: "tool", content: String(message.content), tool_call_id: message.toolCallId }];
    case "system":
      return [{ role: "system", content: message.content }];
    case "user": {
      const { content } = message;
      return [{ role: "user", content: typeof content === "string" ? content : content.map(asPart) }];
    }
    default:
      return [];
  }
}

// Every call gets a result, even with arguments that are not JSON. One without is left for staff to check.
async function resultOf(tool: Tool, input: string): Promise<string> {
  try {
    return await tool.run(JSON.parse(input || "{}"));
  } catch (error) {
    return `Error: ${error}`;
  }
}

async function* run(
  input: RunAgentInput,
  chat: Chat,
  own: Tools,
  signal: AbortSignal,
): AsyncGenerator<Event> {
  const ids = { threadId: input.threadId, runId: input.runId };
  const usage: TokenUsage[] = [];
  const named = Object.entries(own).map(([name, tool]) => ({ name, ...tool }));
  const tools = [...named, ...(input.tools ?? [])].map(({ name, description, parameters }) => ({
    type: "function" as const,
    function: { name, description, parameters },
  }));
  const request = { model, tools: tools.length ? tools : undefined, stream_options: { include_usage: true } };
  yield { type: EventType.RUN_STARTED, ...ids };
  while (true) {
    const messageId = randomUUID();
    const stream = openai.chat.completions.stream({ ...request, messages: chat }, { signal });
    for await (const { choices, usage: used } of stream) {
      const delta = choices[0]?.delta.content;
      if (used) usage.push({ model, inputTokens: used.prompt_tokens, outputTokens: used.completion_tokens });
      if (delta) yield { type: EventType.TEXT_MESSAGE_CHUNK, messageId, delta };
    }
    const { content, tool_calls = [] } = await stream.finalMessage();
    const calls = tool_calls.filter((call) => call.type === "function");
    chat.push({ role: "assistant", content, tool_calls: calls });
    for (const { id: toolCallId, function: call } of calls) {
      // Show a call before it runs, so that Turnlane knows of it if this process dies.
      const about = { toolCallName: call.name, parentMessageId: messageId };
      yield { type: EventType.TOOL_CALL_START, toolCallId, ...about };
      yield { type: EventType.TOOL_CALL_ARGS, toolCallId, delta: call.arguments };
      yield { type: EventType.TOOL_CALL_END, toolCallId };
      if (!Object.hasOwn(own, call.name)) continue;
      const result = await resultOf(own[call.name], call.arguments);
      yield { type: EventType.TOOL_CALL_RESULT, messageId: randomUUID(), toolCallId, content: result };
      chat.push({ role: "tool", content: result, tool_call_id: toolCallId });
    }
    // Turnlane runs the tools that it offered, and then starts another run.
    if (!calls.length || calls.some((call) => !Object.hasOwn(own, call.function.name))) break;
  }
  yield { type: EventType.RUN_FINISHED, ...ids, usage };
}

export function serve(port: number, instructions: string, own: Tools): void {
  const encoder = new EventEncoder();
  createServer(async (request, response) => {
    const send = (event: Event) => new Promise((sent) => response.write(encoder.encode(event), sent));
    const closed = new AbortController();
    response.on("close", () => closed.abort()).writeHead(200, { "Content-Type": encoder.getContentType() });
    try {
      const input = (await json(request)) as RunAgentInput;
      const chat: Chat = [{ role: "system", content: instructions }, ...input.messages.flatMap(asChat)];
      for await (const event of run(input, chat, own, closed.signal)) await send(event);
    } catch (error) {
      await send({ type: EventType.RUN_ERROR, message: String(error) });
    }
    response.end();
  }).listen(port, "127.0.0.1");
}
