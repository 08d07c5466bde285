// `useChat` is a thin React wrapper of AbstractChat. Run with the major version to use.

import assert from "node:assert/strict";
import { IMAGE, api, gate, idle, restarting, run, stored, toolRuns, turns, until, url, visitor } from "./common.js";

const version = Number(process.argv[2]);
const ai = await import(version === 6 ? "ai6" : "ai");

class Chat extends ai.AbstractChat {
  constructor({ id, headers, messages = [], body, ...options }) {
    const state = {
      status: "ready", messages, snapshot: (value) => structuredClone(value),
      pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
    };
    const transport = new ai.DefaultChatTransport({ api: `${url}/v1/ai-sdk/chat`, headers, body });
    super({ id, state, transport, ...options });
  }

  get texts() {
    return this.messages.map(({ parts }) => parts.flatMap((part) => part.text ?? []).join("|"));
  }

  get tool() {
    return this.messages.flatMap(({ parts }) => parts).findLast((part) => part.toolCallId);
  }
}

/** The page, loaded anew. */
async function reload(user, options) {
  const messages = await (await fetch(`${url}/v1/ai-sdk/chat/${user.id}/messages`, { headers: user.headers })).json();
  if (messages.length) await ai.validateUIMessages({ messages });
  return new Chat({ ...user, messages, ...options });
}

const approving = { sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithApprovalResponses };

async function decide(chat, approved, texts) {
  await chat.addToolApprovalResponse({ id: chat.tool.approval.id, approved });
  await until(() => chat.error || (chat.status === "ready" && chat.tool.state !== "approval-responded"));
  assert.deepEqual([chat.error, chat.texts], [undefined, texts]);
}

await run({
  async "two messages, an edit and a regeneration"() {
    const user = await visitor();
    let chat = await reload(user);
    await chat.sendMessage({ text: "one" });
    await chat.sendMessage({ text: "two" });
    assert.deepEqual(chat.texts, ["one", "0: one", "two", "2: two"]);
    const ids = chat.messages.map(({ id }) => id);
    chat = await reload(user);
    await chat.resumeStream();
    assert.deepEqual(chat.messages.map(({ id }) => id), ids);
    await chat.sendMessage({ text: "uno", messageId: ids[0] });
    await chat.regenerate();
    await chat.regenerate({ messageId: chat.lastMessage.id });
    assert.deepEqual([chat.texts, await stored(user.id)], [["uno", "0: uno"], ["uno", "0: uno"]]);
    assert.equal((await turns(user.id)).length, 5);
  },

  async "the agent's tool is shown only if the token allows, and runs once"() {
    for (const show_tools of [true, false]) {
      const user = await visitor({ agent: "shop", show_tools });
      const chat = new Chat({ ...user, onToolCall: () => assert.fail("The page was asked to run it.") });
      await chat.sendMessage({ text: "call lookup A" });
      await chat.regenerate();
      for (const page of [chat, await reload(user)]) {
        assert.deepEqual(page.texts, ["call lookup A", 'Let me see.|Result: {"status":"shipped"}']);
        assert.deepEqual(page.tool?.output, show_tools ? { status: "shipped" } : undefined);
      }
      assert.deepEqual(toolRuns(user.id), ["lookup"]);
    }
  },

  async "a client's tool"() {
    const user = await visitor({ agent: "shop", show_tools: true });
    const chat = new Chat({
      ...user, body: { tools: { locate: { description: "Where the user is." } } },
      sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithToolCalls,
      onToolCall: ({ toolCall }) => void chat.addToolOutput({ tool: "locate", toolCallId: toolCall.toolCallId, output: "Oslo" }),
    });
    await chat.sendMessage({ text: "call locate me" });
    await until(() => chat.error || (chat.status === "ready" && chat.texts[1].includes("Oslo")));
    for (const page of [chat, await reload(user)]) assert.deepEqual(page.texts, ["call locate me", "Let me see.|Result: Oslo"]);
  },

  async "an approval, across a reload and after a regeneration"() {
    for (const show_tools of [true, false]) {
      const user = await visitor({ agent: "shop", show_tools });
      const first = new Chat(user);
      await first.sendMessage({ text: "call refund A" });
      await first.regenerate();
      assert.deepEqual([first.tool.state, first.tool.input, toolRuns(user.id)], ["approval-requested", { order: "A" }, []]);
      const chat = await reload(user, approving);
      await decide(chat, true, ["call refund A", "Let me see.|Result: refunded A"]);
      for (const page of [chat, await reload(user)]) {
        assert.deepEqual([page.texts, page.tool.output], [chat.texts, show_tools ? "refunded A" : ""]);
      }
      await chat.regenerate();
      assert.match(chat.error.message, /not_replaceable/);
      assert.deepEqual(toolRuns(user.id), ["refund"]);
    }
  },

  async "a denial, which a second tab cannot overturn"() {
    const user = await visitor({ agent: "shop" });
    const chat = new Chat({ ...user, ...approving });
    await chat.sendMessage({ text: "call refund A" });
    const other = await reload(user, approving);
    await decide(chat, false, ["call refund A", "Let me see.|Not done."]);
    await decide(other, true, chat.texts);
    for (const page of [chat, other, await reload(user)]) assert.equal(page.tool.state, "output-denied");
    assert.deepEqual(toolRuns(user.id), []);
  },

  async "a question is a data part, and a second tab's answer does not reach the next one"() {
    const user = await visitor({ agent: "asking" });
    const question = (page) => page.lastMessage.parts.find(({ type }) => type === "data-question")?.data;
    const answer = (page, value) => page.sendMessage({ parts: [{ type: "data-answer", data: { id: question(page).id, value } }] });
    const chat = new Chat(user);
    await chat.sendMessage({ text: "Book." });
    const other = await reload(user);
    assert.deepEqual([question(chat).value.options, question(other)], [["Window", "Aisle"], question(chat)]);
    await answer(chat, "Aisle");
    await answer(other, "Window");
    assert.match(other.error.message, /no_question/);
    await answer(chat, { n: 1 });
    const loaded = await reload(user);
    await loaded.regenerate();
    assert.deepEqual(loaded.texts.slice(2), ["Aisle", '{"meals":[1,2]}', '{"n":1}', 'Booked ["Aisle", {"n": 1}]']);
    assert.deepEqual([chat.texts.at(-1), question(chat)], [loaded.texts.at(-1), undefined]);
  },

  async "an abandoned attempt is an error, and a resume gives the reply"() {
    const [user, { text, open }] = [await visitor(), restarting()];
    const chat = new Chat(user);
    const sent = chat.sendMessage({ text });
    await until(() => chat.texts[1]);
    open();
    await sent;
    assert.match(chat.error.message, /reply_restarted/);
    await idle(user.id);
    await chat.resumeStream();
    assert.deepEqual([chat.status, chat.texts], ["ready", [text, "No refund"]]);
  },

  async "version 7 has abandoned text taken back"() {
    if (version < 7) return;
    const { text, open } = restarting();
    const chat = new Chat({ ...(await visitor()), body: { version } });
    const sent = chat.sendMessage({ text });
    await until(() => chat.texts[1]);
    open();
    await sent;
    assert.deepEqual([chat.status, chat.texts], ["ready", [text, "No refund"]]);
  },

  async "a reload in mid-reply, whether or not the reply ends before the resume"() {
    for (const endsFirst of [false, true]) {
      const [user, { step, open }] = [await visitor(), gate()];
      const text = `say One ;${step};say two`;
      const left = new Chat(user);
      left.sendMessage({ text });
      await until(() => left.texts[1]);
      await left.stop();
      const chat = await reload(user);
      if (endsFirst) await (open(), idle(user.id));
      const resumed = chat.resumeStream();
      await until(() => chat.texts[1]);
      await (open(), resumed);
      assert.deepEqual([chat.status, chat.texts], ["ready", [text, "One two"]]);
    }
  },

  async "a failed and a cancelled turn are errors, and keep their questions"() {
    const [user, { step }] = [await visitor(), gate()];
    const chat = new Chat(user);
    await chat.sendMessage({ text: "raise secret" });
    assert.equal(chat.error.message, "turn_failed: No reply could be made. Try again.");
    const sent = chat.sendMessage({ text: step });
    await until(async () => (await turns(user.id)).length === 2);
    await api(`/turns/${(await turns(user.id))[1].id}/cancel`, {});
    await sent;
    assert.match(chat.error.message, /^cancelled/);
    await chat.sendMessage({ text: "three" });
    assert.deepEqual((await reload(user)).texts, ["raise secret", step, "three", "0: three"]);
  },

  async "an image"() {
    const files = [{ type: "file", mediaType: "image/png", url: `data:image/png;base64,${IMAGE}` }];
    const refused = new Chat(await visitor());
    await refused.sendMessage({ text: "look", files });
    assert.match(refused.error.message, /images_not_allowed/);
    const user = await visitor({ allow_images: true });
    await new Chat(user).sendMessage({ text: "look", files });
    assert.deepEqual((await reload(user)).messages[0].parts, [{ type: "text", text: "look" }, ...files]);
  },
});
