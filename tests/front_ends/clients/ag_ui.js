import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { HttpAgent } from "@ag-ui/client";
import { IMAGE, gate, restarting, run, stored, toolRuns, turns, until, url, visitor } from "./common.js";

// The client only warns of an event or a field that it has dropped.
console.warn = (...words) => ((process.exitCode = 1), console.error("WARNED", ...words));

const connect = ({ id, headers }) => new HttpAgent({ url: `${url}/v1/ag-ui`, threadId: id, headers });
const texts = (agent) => agent.messages.map(({ content }) => content);

function say(agent, content, ...rest) {
  agent.addMessage({ id: randomUUID(), role: "user", content });
  return agent.runAgent(...rest);
}

async function reload(user) {
  const agent = connect(user);
  await agent.runAgent();
  return agent;
}

await run({
  async "two messages, a repeat, an edit and a regeneration"() {
    const user = await visitor();
    const agent = await reload(user);
    await say(agent, "one");
    await say(agent, "two");
    agent.setMessages(agent.messages.slice(0, 3));
    await agent.runAgent();
    assert.deepEqual([texts(agent), (await turns(user.id)).length], [["one", "0: one", "two", "2: two"], 2]);
    assert.deepEqual((await reload(user)).messages, agent.messages);
    for (const forwardedProps of [{}, { regenerate: true }]) {
      agent.setMessages([{ ...agent.messages[0], content: "uno" }]);
      await agent.runAgent({ forwardedProps });
    }
    assert.deepEqual([texts(agent), await stored(user.id)], [["uno", "0: uno"], ["uno", "0: uno"]]);
    assert.equal((await turns(user.id)).length, 4);
  },

  async "the agent's tool and the client's"() {
    const user = await visitor({ agent: "shop", show_tools: true });
    const [agent, tools] = [connect(user), [{ name: "locate", description: "Where the user is.", parameters: {} }]];
    await say(agent, "call pay A", { tools });
    assert.deepEqual(texts(agent), ["call pay A", "Let me see.", "paid A", "Result: paid A"]);
    await say(agent, "call locate me", { tools });
    agent.addMessage({ id: "found", role: "tool", toolCallId: agent.messages.at(-1).toolCalls[0].id, content: "Oslo" });
    await agent.runAgent({ tools });
    assert.deepEqual(texts(agent).slice(-2), ["Oslo", "Result: Oslo"]);
    assert.deepEqual(texts(await reload(user)), texts(agent));
  },

  async "an approval is an interrupt, also after a reload"() {
    for (const [answer, said, runs] of [
      [{ status: "resolved", payload: { approved: true } }, "Result: refunded A", ["refund"]],
      [{ status: "cancelled" }, "Not done.", []],
    ]) {
      const user = await visitor({ agent: "shop", show_tools: true });
      const first = connect(user);
      await say(first, "call refund A");
      const agent = await reload(user);
      assert.deepEqual(agent.pendingInterrupts, first.pendingInterrupts);
      const [{ id, toolCallId }] = agent.pendingInterrupts;
      await agent.runAgent({ resume: [{ interruptId: id, ...answer }] });
      assert.deepEqual([agent.messages.at(-2).toolCallId, texts(agent).at(-1), toolRuns(user.id)], [toolCallId, said, runs]);
      assert.deepEqual(texts(await reload(user)), texts(agent));
    }
  },

  async "a question is an interrupt, and a second tab's answer does not reach the next one"() {
    const user = await visitor({ agent: "asking" });
    const answer = (agent, payload) => agent.runAgent({ resume: [{ interruptId: agent.pendingInterrupts[0].id, status: "resolved", payload }] });
    const agent = connect(user);
    await say(agent, "Book.");
    const [other, [{ message, responseSchema }]] = [await reload(user), agent.pendingInterrupts];
    assert.deepEqual([message, responseSchema.enum, other.pendingInterrupts], ["Which seat?", ["Window", "Aisle"], agent.pendingInterrupts]);
    await answer(agent, "Aisle");
    await answer(other, "Window");
    assert.deepEqual([other.messages, other.pendingInterrupts[0].metadata], [agent.messages, { value: { meals: [1, 2] } }]);
    await answer(other, false);
    assert.deepEqual([texts(other).slice(2), other.pendingInterrupts], [["Aisle", '{"meals":[1,2]}', "false", 'Booked ["Aisle", false]'], []]);
    other.setMessages(other.messages.slice(0, -1));
    await other.runAgent({ forwardedProps: { regenerate: true } });
    assert.equal(texts(other).at(-1), 'Booked ["Aisle", false]');
  },

  async "a message answers a question, and a failed answer can be sent again"() {
    const [agent, { step, open }] = [connect(await visitor({ agent: "asking" })), gate()];
    const resume = (entry) => ({ resume: [{ interruptId: agent.pendingInterrupts[0].id, ...entry }] });
    await say(agent, "Book.");
    await say(agent, "Any", resume({ status: "cancelled" }));
    const answer = resume({ status: "resolved", payload: { needs: step.split(" ")[1] } });
    await agent.runAgent(answer);
    open();
    await agent.runAgent(answer);
    assert.deepEqual([agent.messages.length, texts(agent).at(-1).split(":")[0]], [6, 'Booked ["Any", {"needs"']);
  },

  async "abandoned text is taken back"() {
    const [agent, { text, open }] = [connect(await visitor()), restarting()];
    await say(agent, "one");
    await say(agent, text, {}, { onTextMessageContentEvent: () => void open() });
    assert.deepEqual(texts(agent), ["one", "0: one", text, "No refund"]);
  },

  async "a reload in mid-reply"() {
    const [user, { step, open }] = [await visitor(), gate()];
    const [text, first, second] = [`say One ;${step};say two`, connect(user), connect(user)];
    const sent = say(first, text);
    await until(() => texts(first)[1]);
    await Promise.all([second.runAgent({}, { onTextMessageContentEvent: () => void open() }), sent]);
    assert.deepEqual([texts(second), second.messages], [[text, "One two"], first.messages]);
  },

  async "a failure is reported and leaves no text, and the next run tries again"() {
    const [user, errors, { step, open }] = [await visitor(), [], gate()];
    const [agent, text] = [connect(user), `say Half;${step};raise secret`];
    agent.subscribe({ onRunErrorEvent: ({ event }) => void errors.push(event.code), onTextMessageContentEvent: () => void open() });
    await say(agent, text);
    await agent.runAgent();
    assert.deepEqual([errors, texts(agent), (await turns(user.id)).length], [["turn_failed", "turn_failed"], [text], 2]);
  },

  async "an image"() {
    const user = await visitor({ allow_images: true });
    const content = [{ type: "text", text: "look" }, { type: "image", source: { type: "data", value: IMAGE, mimeType: "image/png" } }];
    await say(connect(user), content);
    assert.deepEqual(texts(await reload(user)), [content, "0: look"]);
  },
});
