"""The agents of the installation that is upgraded. Not every worker has all of them."""

from tests.support.api import FILES as SCRIPTED_FILES
from tests.support.api import config, scripted

_TOOLS = """
import secrets


def summarize(turn):
    # The request quotes the summary so far, so a mark is lost only if that summary was.
    return f"mark-{secrets.token_hex(4)} {turn.text}"


def refund(order: str):
    with open("refunds.txt", "a") as ledger:
        print(order, file=ledger)
    return f"refunded {order}"
"""


def files(model_url):
    """turnlane.toml has every agent, and is for web processes and the first old worker."""

    def model_agent(name, settings=""):
        return (
            f'[agents.{name}]\nengine = "openai"\nmodel = "stand-in"\nbase_url = "{model_url}"\n{settings}\n'
        )

    everywhere = [
        model_agent("model"),
        model_agent("shop", 'tools = ["tools:refund"]'),
        model_agent("windowed", 'context = { max_messages = 4, summarize_with = "summarizer" }'),
        '[agents.summarizer]\nengine = "python"\ntarget = "tools:summarize"\n',
    ]
    # The second old worker lacks these, so what the killed one left of them waits for the new release.
    abandoned = [
        scripted("abandoned"),
        model_agent("abandoned_shop", 'tools = ["tools:refund"]\nmax_attempts = 100'),
    ]
    on_old, on_new = scripted("on_old"), scripted("on_new")
    return SCRIPTED_FILES | {
        "tools.py": _TOOLS,
        "turnlane.toml": config(*everywhere, *abandoned, on_old, on_new),
        "second_old_worker.toml": config(*everywhere, on_old),
        "new_worker.toml": config(*everywhere, *abandoned, on_new),
    }


def refunds(stack, order):
    """How many times the tool has run for this order."""
    return (stack.folder / "refunds.txt").read_text().split().count(order)
