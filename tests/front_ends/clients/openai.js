// OpenAI's own SDK, and the AI SDK's provider for it.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import OpenAI from "openai";
import { z } from "zod";
import { gate, key, restarting, run, stored, url } from "./common.js";

const settings = { baseURL: `${url}/v1`, apiKey: key };
const provider = createOpenAI(settings);
const client = new OpenAI(settings);
const user = (content) => ({ role: "user", content });

await run({
  async "the AI SDK chats and runs a tool, on both APIs"() {
    for (const model of [provider.responses("shop"), provider.chat("shop")]) {
      const first = await generateText({ model, messages: [user("one")] });
      const second = streamText({
        model, messages: [user("one"), ...first.response.messages, user("call locate me")], stopWhen: stepCountIs(2),
        tools: { locate: tool({ inputSchema: z.object({ order: z.string() }), execute: () => "Oslo" }) },
      });
      assert.deepEqual([first.text, await second.text], ["echo: one", "Result: Oslo"]);
    }
  },

  async "a reference to an item stands for that item"() {
    const model = provider.responses("scripted");
    const { response } = await generateText({ model, prompt: "one" });
    assert.equal((await generateText({ model, messages: [user("one"), ...response.messages, user("two")] })).text, "2: two");
  },

  async "the AI SDK reports an abandoned attempt, on both APIs"() {
    for (const model of [provider.responses("scripted"), provider.chat("scripted")]) {
      const [{ text, open }, errors] = [restarting(), []];
      const result = streamText({ model, prompt: text, onError: ({ error }) => errors.push(error) });
      for await (const _ of result.textStream) open();
      assert.match(errors[0].message, /abandoned/);
      assert.equal(await result.finishReason, "error");
    }
  },

  async "OpenAI's SDK ends a response with the stored reply"() {
    const { text, open } = restarting();
    const stream = client.responses.stream({ model: "scripted", input: text }).on("response.output_text.delta", open);
    assert.equal((await stream.finalResponse()).output_text, "No refund");
  },

  async "OpenAI's SDK gets an error for an abandoned completion, and the reply by asking again"() {
    const [{ text, open }, id] = [restarting(), randomUUID()];
    const ask = () => client.chat.completions.stream({ model: "scripted", messages: [user(text)] }, { headers: { "Turnlane-Session": id } });
    await assert.rejects(ask().on("content", open).finalContent(), { code: "reply_restarted" });
    assert.deepEqual([await ask().finalContent(), await stored(id)], ["No refund", [text, "No refund"]]);
  },

  async "retries after a timeout make one turn"() {
    for (const conversation of [(await client.conversations.create()).id, undefined]) {
      const [{ step, open }, tries] = [gate(), []];
      const hasty = new OpenAI({
        ...settings, timeout: 1500, maxRetries: 8,
        fetch: (...request) => (tries.push(Date.now()) === 2 && setTimeout(open, 1200), fetch(...request)),
      });
      const response = await hasty.responses.create({ model: "scripted", input: step, conversation });
      assert.equal(response.output_text, `0: ${step}`);
      assert.ok(response.created_at * 1000 < tries[1], "The response is that of the first try.");
    }
  },
});
