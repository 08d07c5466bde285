"""One conversation, as each program writes it."""

import html
import json

ASK, LOOK, FOUND, REPLY = "Où est ma commande?", "Let me see.", "shipped", "It left on Monday."
THOUGHT, ARGS = "The tracker will know.", {"order": 41}
SAID = [f"user: {ASK}", f"assistant: {LOOK}", f"call track {ARGS}", f"track: {FOUND}", f"assistant: {REPLY}"]


def text(words):
    return {"type": "text", "text": words}


def escaped(value):
    return html.escape(json.dumps(value))


def open_webui(**reply):
    messages = {
        "q": {"id": "q", "parentId": None, "role": "user", "content": ASK, "timestamp": 1780000000},
        "a": {"id": "a", "parentId": "q", "role": "assistant", "timestamp": 1780000001, **reply},
        "b": {"id": "b", "parentId": "q", "role": "assistant", "content": "No.", "timestamp": 1780000002},
    }
    chat = {"id": "", "history": {"currentId": "a", "messages": messages}, "messages": [messages["q"]]}
    return [{"id": "w1", "title": "Order", "chat": chat, "meta": {}}]


def librechat(number, parent, *children, **fields):
    ids = {"messageId": f"m{number}", "parentMessageId": f"m{parent}", "conversationId": "l1"}
    return ids | {"sender": "Mistral", "isCreatedByUser": False, "children": list(children)} | fields


GEMINI = [
    {"role": "user", "parts": [{"text": ASK}]},
    {
        "role": "model",
        "parts": [
            {"text": THOUGHT, "thought": True},
            {"text": LOOK},
            {"functionCall": {"name": "track", "args": ARGS}, "thoughtSignature": "c2ln"},
        ],
    },
    {"role": "user", "parts": [{"text": None, "function_response": {"name": "track", "response": FOUND}}]},
    {"role": "model", "parts": [{"text": REPLY}]},
]
BEDROCK = [
    {"role": "user", "content": [{"text": ASK}, {"cachePoint": {"type": "default"}}]},
    {
        "role": "assistant",
        "content": [
            {"reasoningContent": {"reasoningText": {"text": THOUGHT}}},
            {"text": LOOK},
            {"toolUse": {"toolUseId": "u1", "name": "track", "input": ARGS}},
        ],
    },
    {"role": "user", "content": [{"toolResult": {"toolUseId": "u1", "content": [{"text": FOUND}]}}]},
    {"role": "assistant", "content": [{"text": REPLY}]},
]
CALL = {"id": "u1", "type": "function", "function": {"name": "track", "arguments": json.dumps(ARGS)}}
OPENAI = [
    {"role": "user", "content": ASK, "id": "row-1"},
    {"role": "assistant", "content": LOOK, "tool_calls": [CALL], "reasoning_content": THOUGHT},
    {"role": "tool", "tool_call_id": "u1", "content": FOUND},
    {"role": "assistant", "content": f"<think>{THOUGHT}</think>\n\n{REPLY}", "weight": 1},
]
ITEMS = [
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LOOK}]},
    {"type": "function_call", "id": "fc", "call_id": "u1", "name": "track", "arguments": json.dumps(ARGS)},
    {"type": "function_call_output", "call_id": "u1", "output": FOUND},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": REPLY}]},
]
CLAUDE = [
    {"uuid": "1", "parent_message_uuid": "0", "sender": "human", "text": ASK, "content": [text(ASK)]},
    {"uuid": "2", "parent_message_uuid": "1", "sender": "assistant", "text": "No.", "content": []},
    {
        "uuid": "3",
        "parent_message_uuid": "1",
        "sender": "assistant",
        "text": REPLY,
        "content": [
            {"type": "thinking", "thinking": THOUGHT},
            text(LOOK),
            {"type": "tool_use", "id": None, "name": "track", "input": ARGS, "message": "Tracking"},
            {"type": "tool_result", "tool_use_id": None, "name": "track", "content": [text(FOUND)]},
            text(REPLY),
        ],
    },
]
LIBRECHAT_PARTS = [
    {"type": "think", "think": THOUGHT},
    {"type": "text", "text": LOOK, "tool_call_ids": ["u1"]},
    {
        "type": "tool_call",
        "tool_call": {"id": "u1", "name": "track", "args": json.dumps(ARGS), "output": FOUND},
    },
    {"type": "text", "text": {"value": REPLY}},
]
MARKUP = (
    f'<details type="reasoning" done="true">\n<summary>Thought</summary>\n> {THOUGHT}\n</details>\n{LOOK}\n'
    f'<details type="tool_calls" done="true" id="u1" name="track" arguments="{escaped(json.dumps(ARGS))}" '
    f'result="{escaped(FOUND)}">\n<summary>Tool Executed</summary>\n</details>\n{REPLY}'
)
WITH_VALUES = [
    ("user", [("text", ASK)]),
    ("assistant", [("reasoning", THOUGHT), ("text", LOOK), ("tool_call", json.dumps(CALL["function"]))]),
    ("tool", [("text", FOUND)]),
    ("assistant", [("text", REPLY)]),
]

# Name -> the file, and the conversation's id if it has one.
HISTORIES = {
    "gemini": ({"contents": GEMINI}, None),
    "gemini history": (GEMINI, None),
    "gemini batch": ({"key": "g1", "request": {"contents": GEMINI}}, None),
    "bedrock": ({"messages": BEDROCK}, None),
    "bedrock batch": ({"recordId": "r1", "modelInput": {"messages": BEDROCK}}, "r1"),
    "openai batch": ({"custom_id": "b1", "body": {"model": "m", "messages": OPENAI}}, "b1"),
    "responses batch": (
        {"custom_id": "b2", "body": {"model": "m", "input": [{"role": "user", "content": ASK}, *ITEMS]}},
        "b2",
    ),
    "responses items": ([{"role": "user", "content": ASK}, *ITEMS], None),
    "claude.ai": ([{"uuid": "c1", "account": {"uuid": "x"}, "chat_messages": CLAUDE}], "c1"),
    "open webui markup": (open_webui(content=MARKUP), "w1"),
    "open webui output": (open_webui(content=REPLY, output=ITEMS), "w1"),
    "librechat": (
        {
            "conversationId": "l1",
            "messagesTree": [
                librechat(1, 0, librechat(2, 1, text="What?"), isCreatedByUser=True, text="Ou es"),
                librechat(
                    3, 0, librechat(4, 3, text="", content=LIBRECHAT_PARTS), isCreatedByUser=True, text=ASK
                ),
            ],
        },
        "l1",
    ),
    "blocks with value": (
        {
            "messages": [
                {"role": r, "content": [{"type": t, "value": v} for t, v in p]} for r, p in WITH_VALUES
            ]
        },
        None,
    ),
    "keyed by id": ({"k1": {"messages": OPENAI}}, "k1"),
    "keyed in a wrapper": ({"version": 2, "sessions": {"k2": OPENAI}}, "k2"),
    "wrapped twice": ({"data": {"conversations": [{"id": "d1", "messages": OPENAI}]}}, "d1"),
    "wrapped messages": ([{"sessionId": "s1", "type": "entry", "message": each} for each in BEDROCK], "s1"),
}
