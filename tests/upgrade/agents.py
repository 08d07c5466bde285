"""The agents of the installation that is upgraded."""

from tests.support.api import FILES as SCRIPTED_FILES
from tests.support.api import config, scripted

# Long enough to outlast the old worker, and short enough to end soon after the upgrade.
DELAY_SECONDS = 12
# Even on a slow machine, a turn that hangs must still be running when its worker is killed.
_PATIENCE_SECONDS = 900

_TOOLS = """
import secrets

from turnlane.sdk import RetryLater


def summarize(turn):
    # The request quotes the summary so far, so a mark is lost only if that summary was.
    return f"mark-{secrets.token_hex(4)} {turn.text}"


def refund(order: str):
    with open("refunds.txt", "a") as ledger:
        print(order, file=ledger)
    return f"refunded {order}"


def ask_for_refund(turn):
    if turn.approval:
        return turn.approval.result if turn.approval.approved else turn.approval.status
    turn.call_tool("refund", order=turn.text)
    return "I have asked."


def be_down(turn):
    raise RetryLater()
"""


def files(version, model_url):
    """The agents file is one that the release accepts, and is not changed for the upgrade."""
    model = f'engine = "openai"\nmodel = "stand-in"\nbase_url = "{model_url}"'
    refund = 'tools = ["tools:refund"]'
    asking = (
        f'engine = "python"\ntarget = "tools:ask_for_refund"\n{refund}\ntool_rules.refund.approval = "staff"'
    )
    agents = {
        "model": model,
        "counted": model,
        "shop": f"{model}\n{refund}\ntimeout_seconds = {_PATIENCE_SECONDS}",
        "windowed": f'{model}\ncontext = {{ max_messages = 4, summarize_with = "summarizer" }}',
        "summarizer": 'engine = "python"\ntarget = "tools:summarize"',
        "down": 'engine = "python"\ntarget = "tools:be_down"\nmax_attempts = 1\nfallback = "scripted"',
    }
    if version != "0.1.0":
        agents |= {
            "careful_shop": f"{model}\n{refund}\ntool_rules.refund.at_most_once = true",
            "asking": asking,
            "impatient": f"{asking}\ntool_rules.refund.approval_expires_seconds = {DELAY_SECONDS}",
        }
    tables = [f"[agents.{name}]\n{settings}\n" for name, settings in agents.items()]
    merging = scripted(
        "merging", on_busy="merge", merge_wait_seconds=DELAY_SECONDS, merge_max_wait_seconds=60
    )
    candidate = scripted("candidate", timeout_seconds=_PATIENCE_SECONDS)
    return SCRIPTED_FILES | {
        "tools.py": _TOOLS,
        "turnlane.toml": config(
            *tables, merging, scripted("stable"), candidate, timeout_seconds=_PATIENCE_SECONDS
        ),
    }


def refunds(stack, order):
    """How many times the tool has run for this order."""
    ledger = stack.folder / "refunds.txt"
    return ledger.read_text().split().count(order) if ledger.exists() else 0
