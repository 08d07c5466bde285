"""The totals in /metrics."""

import re

from tests.support.model_server import USAGE
from tests.support.waiting import wait_until
from tests.upgrade.site import Stage


def the_metrics_count_each_token_once(site):
    def totals():
        text = site.api.http.get("/metrics").raise_for_status().text
        found = re.findall(r'^turnlane_(turns|\w+_tokens)_total\{agent="counted".*\} (.+)', text, re.M)
        return {name: float(value) for name, value in found}

    def of_turns(count):
        tokens = {"input_tokens": USAGE["prompt_tokens"], "output_tokens": USAGE["completion_tokens"]}
        return {name: count * each for name, each in {"turns": 1, **tokens}.items()}

    site.api.chat("s", "early", agent="counted")

    yield Stage.LAST_MOMENT
    site.api.chat("s", "late")

    yield Stage.NEW
    site.api.chat("s", "new")
    wait_until(lambda: totals().get("turns") == 3 and totals()["input_tokens"] >= of_turns(3)["input_tokens"])
    assert totals() == of_turns(3)
