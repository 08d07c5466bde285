"""What a tenant has spent this month, in words."""

from turnlane.cli.tables import dollars
from turnlane.features.usage.types import Budget


def describe_month(month: Budget) -> str:
    spent = f"This month, tenant {month.tenant} has spent {dollars(month.spent)}"
    if month.budget is None:
        return f"{spent}."
    lines = [f"{spent} of its budget of {dollars(month.budget)}."]
    if month.estimated:
        lines.append(f"Of that, {dollars(month.estimated)} is an estimate.")
    if prices := month.default_prices:
        lines.append(
            f"A model with no known price counts at an estimated {dollars(prices.input)} for a million input tokens "
            f"and {dollars(prices.output)} for a million output tokens, until its agent has `prices`."
        )
    return "\n".join(lines)
