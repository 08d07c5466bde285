"""The tools of a shop's support bot. Run `turnlane up` in this folder, and give each customer a scope."""

from turnlane.sdk import TurnContext

# Stands in for the payment provider.
REFUNDS: list[tuple[str, float]] = []


def refund(order: str, euros: float, turn: TurnContext) -> str:
    """Pay back part or all of an order."""
    REFUNDS.append((order, euros))
    event = f"The refund for order {order} should have arrived. Ask whether it has."
    turn.schedule(event, in_seconds=5 * 86_400, key=f"refund {order}", unless_user_writes=True)
    return f"Refunded {euros:.2f} euros. It takes up to five days."


def is_large(arguments: dict, turn: TurnContext) -> bool:
    return float(arguments["euros"]) > 50


def cancel_order(order: str) -> str:
    """Cancel an order that has not shipped."""
    return f"Order {order} is cancelled."


def remind(about: str, in_days: float, turn: TurnContext) -> str:
    """Remind the customer of something later, if they ask for that."""
    turn.schedule(f"The customer asked to be reminded of this now: {about}", in_seconds=in_days * 86_400)
    return "The reminder is set."
