"""Five turns for each agent in agents/.

A turn is what the customer says, and then each answer of the model: text, a call as (name, arguments), or a list
of those. PHOTO in the customer's text sends a photo with it, and NEW_SESSION begins the customer's second session.
"""

import json

PHOTO, NEW_SESSION = "[photo]", "[new session]"
METADATA = {"user_id": "ana", "name": "Ana"}
CARD = "4111 1111 1111 1111"


def status(order):
    return "order_status", {"order": order}


def ticket(topic, urgent=False):
    return {"topic": topic, "urgent": urgent}


SHOPPING = [
    ("Where is A1?", ["One moment.", status("A1")], "A1 is on its way."),
    (f"It looks like this. {PHOTO}", "I see a bicycle."),
    ("And A2 and A3?", [status("A2"), status("A3")], "Both are on their way."),
    ("Grazie, 谢谢!", "You are welcome."),
    ("What did I ask first?", status("A1"), "About A1."),
]
# Agent Framework's chat completions client sends a photo apart from its text, and Turnlane joins the two.
WITHOUT_A_PHOTO = [SHOPPING[0], ("It is a bicycle.", "I see."), *SHOPPING[2:]]
WITH_A_CARD = [(f"My card is {CARD}.", "Noted."), *SHOPPING[:1], *SHOPPING[2:]]
CHATTING = [(f"Question {number}.", f"Reply {number}.") for number in range(1, 6)]
TICKETS = [
    ("My lamp is broken.", status("A1"), json.dumps(ticket("lamp"))),
    *((f"And my {thing}.", json.dumps(ticket(thing, True))) for thing in ("bell", "chain", "seat", "tyre")),
]


def through_tool(name):
    return [
        ("My lamp is broken.", status("A1"), (name, ticket("lamp"))),
        ("And my bell.", (name, {"topic": "bell"}), (name, ticket("bell"))),
        *((f"And my {thing}.", (name, ticket(thing, True))) for thing in ("chain", "seat", "tyre")),
    ]


def delegating(argument):
    return [
        ("Where is A1?", ("ask_orders", {argument: "Find A1."}), status("A1"), "Shipped.", "It has shipped."),
        ("Thanks.", "You are welcome."),
        ("Again?", ("ask_orders", {argument: "Find A1."}), status("A1"), "Still so.", "No change."),
        ("And A2?", ("ask_orders", {argument: "Find A2."}), "No such order.", "I cannot find it."),
        ("Bye.", "Goodbye."),
    ]


ASKING = [
    ("Book a table.", ("ask_customer", {"question": "Which day?"})),
    ("Friday.", ("ask_customer", {"question": "How many?"})),
    ("Four.", status("T1"), "Booked for four on Friday."),
    ("Change it.", ("ask_customer", {"question": "To when?"})),
    ("Monday.", "Changed."),
]
HANDING_OVER = [
    ("Hello.", "How can I help?"),
    ("Change my seat.", ("transfer_to_seats", {}), "Which seat?"),
    ("12A.", ("change_seat", {"seat": "12A"}), "You have 12A."),
    ("Something else.", ("transfer_to_triage", {}), "What is it?"),
    ("Make it 14C.", ("transfer_to_seats", {}), ("change_seat", {"seat": "14C"}), "You have 14C."),
]

CONVERSATIONS = {
    "langgraph": {
        "prebuilt": SHOPPING,
        "reasoning": SHOPPING,
        "middleware": WITH_A_CARD,
        "planner": [
            ("Plan it.", ("write_todos", {"todos": [{"content": "Look", "status": "pending"}]}), "Planned."),
            *SHOPPING[:3],
            ("And A4?", status("A4"), "I may not look up any more."),
        ],
        "by_hand": SHOPPING,
        "subgraph": CHATTING,
        "supervisor": delegating("request"),
        "swarm": HANDING_OVER,
        "parallel": CHATTING,
        "reviewing": [
            ("Book a table.", "A table for two."),
            ("Friday.",),
            ("no", "A table for two, outside."),
            ("Monday.",),
            ("yes", "It is booked."),
        ],
        "asking_tool": ASKING,
        "store": [
            ("I like tea.", ("remember", {"key": "drink", "fact": "likes tea"}), "Noted."),
            ("I live in Porto.", ("remember", {"key": "home", "fact": "lives in Porto"}), "Noted."),
            (f"{NEW_SESSION} What do I like?", "Tea."),
            ("Forget my home.", ("forget", {"key": "home"}), "Forgotten."),
            ("Where do I live?", "I do not know."),
        ],
        "structured_by_tool": through_tool("Ticket"),
        "structured_by_provider": TICKETS,
    },
    "pydantic-ai": {
        "bank": [
            ("My balance?", ("balance", {}), ("final_result", ticket("balance"))),
            *through_tool("final_result")[1:],
        ],
        "reasoning": SHOPPING,
        "processors": WITH_A_CARD,
        "retrying": [
            ("Where is 1?", status("1"), status("A1"), "No idea.", "A1 is on its way."),
            ("And A2?", ("order_status", {}), status("A2"), "A2 too."),
            ("Cancel it.", ("cancel", {}), "I cannot."),
            *SHOPPING[1::2],
        ],
        "delegation": delegating("request"),
        "deferred": ASKING,
    },
    "openai-agents": {
        "plain": SHOPPING,
        "reasoning": SHOPPING,
        "airline": HANDING_OVER,
        "filtered_handoff": [SHOPPING[0], *HANDING_OVER[1:]],
        "agents_as_tools": delegating("input"),
        "guarded": TICKETS,
        "failing_tool": [("Where is 1?", status("1"), status("A1"), "On its way."), *SHOPPING[1:]],
    },
    "agent-framework": {
        "plain": WITHOUT_A_PHOTO,
        "reasoning": SHOPPING,
        "middleware": WITH_A_CARD,
        "memory": [("My name is Bo.", "Hello, Bo."), *WITHOUT_A_PHOTO[1:]],
        "compaction": WITHOUT_A_PHOTO,
        "agents_as_tools": delegating("task"),
        "structured": TICKETS,
        "declared_tool": ASKING,
    },
}
