import pytest
from playwright.sync_api import expect

from tests.replay.installation import conversation, ended, start

pytestmark = pytest.mark.slow


def test_a_rollout_is_started_watched_and_stopped(console, page, api):
    console.open("rollouts")
    console.button("Start a rollout").click()
    page.get_by_label("Sessions of").select_option("rules-en")
    page.get_by_label("Candidate").select_option("scripted")
    page.get_by_label("Percent of sessions").fill("100")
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
