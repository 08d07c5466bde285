import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.replay.installation import conversation, ended, start
from tests.support.api import ok
from turnlane.transcripts.scenarios.files import ScenarioFiles

pytestmark = pytest.mark.slow


def test_a_rollout_is_started_watched_and_stopped(console, page, api):
    console.open("rollouts")
    console.button("Start a rollout").click()
    page.get_by_label("Take sessions from").select_option("rules-en")
    page.get_by_label("Agent to try").select_option("scripted")
    page.get_by_label("Share of sessions").fill("100")
    console.button("Start the rollout").click()
    try:
        expect(page.locator("main")).to_contain_text("100% of sessions go to scripted. It stops if over 5%")
        assert api.run("s", "hi", agent="rules-en")["served_by"] == "scripted"
        expect(page.get_by_text("too few to tell")).to_have_count(4)
        expect(page.locator(".plot")).to_have_count(5)
        times = page.locator(".x-axis").first.locator("span").all_inner_texts()
        assert len(set(times)) == len(times)
        console.button("Stop").click()
        expect(page.locator("h1 .badge")).to_have_text("stopped")
    finally:
        api.http.delete("/v1/rollouts/rules-en")

    console.open("usage")
    console.lists(["scripted"])
    page.get_by_label("Group").select_option("source")
    console.lists(["live"])


def test_a_failed_replay_is_not_green_and_one_out_of_tokens_can_be_continued(console, page, api, stack):
    path = start(api.http, conversation("a", "raise no", "x"), agent="scripted")
    replay = ended(api.http, path)
    console.open("replays", replay["id"])
    expect(page.locator("h1 .badge.bad")).to_have_text("failed")

    stack.sql(
        "UPDATE replays SET status = 'cancelled', stop_reason = 'max_tokens', max_tokens = 5, total_tokens = 9 "
        "WHERE id = %s",
        [replay["id"]],
    )
    console.button("Continue").click()
    page.get_by_label("New token budget").fill("50")
    console.button("Continue", within="dialog").click()
    console.button("Judge").wait_for()
    assert ended(api.http, path)["max_tokens"] == 50


@pytest.fixture
def rollout(api):
    yield ok(api.http.put("/v1/rollouts/rules-en", json={"to": "scripted", "percent": 20}))
    api.http.delete("/v1/rollouts/rules-en")


def test_a_second_rollout_asks_before_it_replaces_the_first(console, page, api, rollout):
    replay = ended(api.http, start(api.http, conversation("a", "hi", "x"), agent="rules", name=console.scope))
    console.open("rollouts")
    for answer, candidate in (("Keep it", "scripted"), ("Replace it", "rules")):
        console.button("Start a rollout").click()
        assert [each.input_value() for each in page.locator("dialog select").all()] == ["", "", ""]
        page.get_by_label("Take sessions from").select_option("rules-en")
        page.get_by_label("Agent to try").select_option("rules")
        page.get_by_label("Replay that it must pass").select_option(replay["id"])
        console.button("Start the rollout").click()
        expect(page.locator("dialog").last).to_contain_text('sends 20% of its sessions to "scripted"')
        console.button(answer).click()
        expect(page.locator("dialog")).to_have_count(0)
        assert ok(api.http.get("/v1/rollouts/rules-en"))["to"] == candidate
    assert ok(api.http.get("/v1/rollouts/rules-en"))["gate"] == replay["id"]


def test_a_form_that_was_open_while_its_rollout_stopped_does_not_start_it(console, page, api, stack, rollout):
    console.open("rollouts", "rules-en")
    console.button("Change").click()
    stack.sql(
        "UPDATE rollouts SET stopped_at = now(), stop_reason = 'max_failure_rate', stop_message = 'Too many failed.' "
        "WHERE agent = 'rules-en'"
    )
    console.button("Change", within="dialog").click()
    expect(page.locator("dialog [role=alert]")).to_contain_text(
        "has stopped. Too many failed. Nothing was saved."
    )
    assert ok(api.http.get("/v1/rollouts/rules-en"))["status"] == "stopped"


@pytest.mark.parametrize(
    ("address", "route"), [(("rollouts", "rules-en"), "**/samples"), (("usage",), "**/usage/budget")]
)
def test_figures_that_cannot_be_loaded_are_an_error_and_not_zeros(console, page, rollout, address, route):
    page.route(route, lambda request: request.fulfill(status=503, body=""))
    console.open(*address)
    expect(page.locator("main [role=alert]:visible")).to_have_text("The server answered 503.")
    expect(page.locator("main :is(.tile, .plot, table, .spinner):visible")).to_have_count(0)
    page.unroute(route)
    expect(page.locator(".plot").first).to_be_visible()


def test_a_replay_that_is_asked_for_twice_over_a_slow_link_is_one(console, page, api):
    api.run("s", "hi")
    lost = []
    page.route("**/v1/replays", lambda route: (lost.append(route.fetch()), route.abort()), times=1)
    console.open("replays")
    console.button("Replay stored sessions").click()
    page.get_by_label("Active in").select_option("7")
    console.button("Start the replay").click()
    expect(page.locator("dialog [role=alert]")).to_contain_text("cannot be reached")
    console.button("Start the replay").click()
    expect(page).to_have_url(re.compile(lost[0].json()["id"]))
    assert len(ok(api.http.get("/v1/replays"))["data"]) == 1


def test_usage_is_shown_for_today_yesterday_or_any_days(console, page, api):
    api.run("s", "hi")
    console.open("usage")
    page.get_by_label("Period").select_option("today")
    console.lists(["scripted"])
    page.get_by_label("Period").select_option("yesterday")
    expect(page.locator("main")).to_contain_text("Nothing was used in this period")
    page.get_by_label("Period").select_option("chosen")
    page.get_by_label("First day").fill(str(datetime.now(UTC).date() - timedelta(days=200)))
    console.button("Show").click()
    expect(page.locator(".plot svg").last).to_have_attribute("aria-label", "Turns a day: at most 1")


def test_a_session_is_saved_as_a_scenario_whose_report_shows_each_check(console, page, api):
    api.run("s", "hi")
    console.open("sessions", "s")
    with page.expect_download() as saved:
        console.button("Save as a scenario").click()
    assert saved.value.suggested_filename == "s.yaml"
    with ScenarioFiles([saved.value.path()]) as scenarios:
        (body,) = (each.body for each in scenarios)
    body["turns"][0]["expect"]["never_says"] = ["<b>x</b>"]
    body["turns"][0]["expect"]["hands_over"] = True
    console.open("replays", ended(api.http, start(api.http, agent="scripted", scenarios=[body]))["id"])
    checks = page.frame_locator("iframe").locator(".verdict")
    expect(checks).to_contain_text(
        ["calls no tool", "says", 'never says "<b>x</b>"', "brokenhands over to a person"]
    )
    expect(console.button("Judge")).to_have_count(0)
