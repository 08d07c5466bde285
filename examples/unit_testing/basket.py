"""An agent that keeps a shopping basket in its session's state."""

from turnlane.sdk import TurnContext


def reply(turn: TurnContext) -> str:
    basket = turn.state.setdefault("basket", [])
    if turn.text.startswith("add "):
        basket.append(turn.text.removeprefix("add "))
    if len(basket) > 3:
        raise ValueError("The basket is full.")
    return f"In your basket: {', '.join(basket) or 'nothing'}."
