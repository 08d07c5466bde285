import re

import pytest
from playwright.sync_api import expect

from tests.support.api import FILES, Api, config

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(make_module_stack):
    return make_module_stack(config(), FILES, workers=0)


def open_page(page, cluster, minutes=15):
    page.add_init_script(f"sessionStorage['turnlane.key'] = '{cluster.key}'")
    page.goto(f"{cluster.url}/console#/cluster?minutes={minutes}")


def test_the_backlog_shows_with_no_worker_and_a_survivor_keeps_its_number_and_colour(page, cluster):
    for number in range(15):
        Api(cluster).submit(f"waiting-{number % 4}", "hello")
    open_page(page, cluster)
    expect(page.get_by_role("img", name="Backlog: at most 15")).to_be_visible()

    first, _ = cluster.start_worker(), cluster.start_worker()
    markers = page.locator(".worker .shard")
    expect(markers).to_have_text(["1", "2"])
    colour = markers.last.get_attribute("style")
    first.kill()
    for _ in ("live", "reloaded"):
        expect(markers).to_have_text(["2"])
        expect(markers).to_have_attribute("style", colour)
        page.reload()


@pytest.mark.parametrize(
    ("seconds", "labels"),
    [
        (0.7, ["800 ms", "400 ms"]),
        (90, ["2 min", "1 min"]),
        (190, ["4 min", "2 min"]),
        (5000, ["2 h", "1 h"]),
    ],
)
def test_the_latency_axis_has_even_steps_and_the_days_axis_has_dates(page, cluster, seconds, labels):
    cluster.sql("DELETE FROM turn_log; DELETE FROM samples")
    cluster.sql(
        "INSERT INTO samples (at, turns, seconds) VALUES (now() - interval '5 hours', 1, %s)", [seconds]
    )
    open_page(page, cluster, minutes=1440)
    latency = page.locator(".plot", has_text="Mean latency")
    expect(latency.locator(".y-axis span")).to_have_text([*labels, "0"])
    expect(latency.locator(".x-axis span")).to_have_text([re.compile(r"[A-Z][a-z]{2} \d+\s\d\d:\d\d")] * 3)
