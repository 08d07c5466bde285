// A chat with the AI SDK's useChat, for a React app. Its backend is examples/web_chat/server.py, served on the same origin.
//
//     const chat = await openChat();
//     createRoot(element).render(<Chat chat={chat} />);

import { Chat as ChatState, useChat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";

const access = async () => (await fetch("token", { method: "POST" })).json();
// A token lasts 15 minutes, so each request gets a new one.
const headers = async () => ({ Authorization: `Bearer ${(await access()).token}` });

export async function openChat() {
  const [base, id] = (await access()).url.split("/sessions/");
  const api = `${base}/ai-sdk/chat`;
  const chat = new ChatState({
    id,
    messages: await (await fetch(`${api}/${id}/messages`, { headers: await headers() })).json(),
    transport: new DefaultChatTransport({ api, headers }),
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    // The text so far was abandoned, or a web process is stopping. The reply goes on.
    onError: (error) => /^(reply_restarted|web_stopping)/.test(error.message) && setTimeout(() => chat.resumeStream(), 500),
  });
  return chat;
}

export function Chat({ chat }) {
  const { messages, error, sendMessage, regenerate, addToolApprovalResponse } = useChat({ chat, resume: true });

  function showOptions({ id, value }, key) {
    const answer = (option) => sendMessage({ parts: [{ type: "data-answer", data: { id, value: option } }] });
    return <p key={key}>{value?.options?.map((option) => <button key={option} onClick={() => answer(option)}>{option}</button>)}</p>;
  }

  function show(part, key) {
    if (part.type === "data-question") return messages.at(-1).parts.includes(part) && showOptions(part.data, key);
    if (part.type === "data-answer") return <p key={key}>{part.data.value}</p>;
    if (part.state !== "approval-requested") return part.text && <p key={key}>{part.text}</p>;
    return (
      <p key={key}>
        Run {part.type} with {JSON.stringify(part.input)}?
        <button onClick={() => addToolApprovalResponse({ id: part.approval.id, approved: true })}>Yes</button>
        <button onClick={() => addToolApprovalResponse({ id: part.approval.id, approved: false })}>No</button>
      </p>
    );
  }

  return (
    <main>
      {messages.map(({ id, role, parts }) => <div key={id} className={role}>{parts.map(show)}</div>)}
      {error && <p role="alert">{error.message}</p>}
      <form action={(form) => void sendMessage({ text: form.get("text") })}>
        <input name="text" aria-label="Message" required />
        <button>Send</button>
        <button type="button" disabled={!messages.length} onClick={() => regenerate()}>Regenerate</button>
      </form>
    </main>
  );
}
