"""A scripted stand-in for a successor to the model in bike_shop.jsonl. It gets some things wrong."""

import json
import re

from turnlane.sdk import TurnContext

ANSWERS = {
    "return": "You can return unused parts within 14 days, and you pay for the postage.",
    "delivery": "Delivery takes two to three working days, and is free on orders over 50 euros.",
    "warranty": "The warranty is five years on frames, and two years on all other parts.",
    "open": "We are open Monday to Saturday, from 9:00 to 18:00.",
    "repair": "Yes. Bring the bike in on Saturday morning and it is usually ready the same day.",
    "thanks": "You're welcome. Enjoy the ride!",
    "营业": "周日休息。我们周一到周六营业，早上九点到下午六点。",
    "谢谢": "不客气，祝你骑行愉快！",
}


def reply(turn: TurnContext) -> str | list[dict]:
    if order := re.search(r"order (\d+)", turn.text):
        function = {"name": "order_status", "arguments": json.dumps({"order": order[1]})}
        return [
            {"role": "assistant", "tool_calls": [{"id": turn.id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": turn.id, "content": "shipped"},
            {"role": "assistant", "content": f"Order {order[1]} has shipped."},
        ]
    return next((text for word, text in ANSWERS.items() if word in turn.text.lower()), "Could you say more?")


def keeps_the_numbers(result: dict) -> bool:
    """A scorer: whatever the wording, the reply gives the recorded figures and calls the recorded tools."""
    recorded, new = (set(re.findall(r"\d+", result[side] or "")) for side in ("recorded", "reply"))
    return recorded == new and result["tools_match"]
