"""Tools for a support agent. `refund` has a side effect, and makes it safe to repeat.

From this folder, with OPENAI_API_KEY set: `turnlane chat --store memory://`, or `turnlane up`.
"""

import os
import sqlite3
from contextlib import closing
from typing import Annotated

from turnlane.sdk import TurnContext

ORDERS = {"A-1001": {"item": "desk lamp", "cents": 4200}, "A-1002": {"item": "kettle", "cents": 2900}}


def order_status(order_id: Annotated[str, "Such as A-1001"]) -> dict:
    """Look up an order."""
    if order_id not in ORDERS:
        # The model is shown this, and can ask the customer again.
        raise LookupError(f"There is no order {order_id}.")
    return ORDERS[order_id]


def refund(order_id: Annotated[str, "Such as A-1001"], turn: TurnContext) -> str:
    """Pay an order back in full."""
    cents = order_status(order_id)["cents"]
    # Give this key to your payment provider. It is the same in every run of this call.
    key = turn.idempotency_key
    with closing(sqlite3.connect(os.environ.get("SHOP_LEDGER", "ledger.db"))) as ledger, ledger:
        ledger.execute("CREATE TABLE IF NOT EXISTS refunds (key PRIMARY KEY, order_id, cents)")
        ledger.execute("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?)", (key, order_id, cents))
    return f"Refunded {cents / 100:.2f} for {order_id}."
