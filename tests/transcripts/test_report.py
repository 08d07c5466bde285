import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, page  # noqa: F401
from tests.transcripts.results import result
from turnlane.transcripts.comparing.report.page import Heading, HtmlReport
from turnlane.transcripts.comparing.summary import Summary

MARKUP = "</script><!--<script><img src=x onerror=\"document.title='ran'\">"
REPLAY = {
    "id": "r",
    "name": MARKUP,
    "agent": MARKUP,
    "mode": "live",
    "conversations": 5002,
    "status": "completed",
    "created_at": "",
}


@pytest.mark.slow
def test_a_report_of_ten_thousand_turns_lists_the_worst_first_filters_and_runs_no_markup(page, tmp_path):  # noqa: F811
    results = [result("Fine", "Fine", conversation=f"c{n // 2}", turn=n % 2 + 1) for n in range(9997)]
    results.append(result("It is approved", "It is not approved", conversation="near"))
    results.append(result(MARKUP, MARKUP + " and many other words" * 9, conversation=MARKUP))
    results.append(result("Fine", [], status="failed", error={"message": "The model is down"}))
    summary, path = Summary(), tmp_path / "report.html"
    with HtmlReport() as report:
        for item in results:
            summary.add(item)
            report.add(item)
        path.write_text("".join(report.render(Heading(replay=REPLAY), summary.to_dict())), "utf-8")
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.goto(path.as_uri())

    turns = page.locator("article")
    expect(turns).to_have_count(50)
    expect(turns.nth(0)).to_contain_text("The model is down")
    expect(turns.nth(1)).to_contain_text(MARKUP)
    expect(turns.nth(2).locator("ins")).to_have_text("not")
    page.click("#more")
    expect(turns).to_have_count(100)
    page.click("[data-outcome=changed]")
    expect(turns).to_have_count(2)
    page.click("[data-bin='8']")
    expect(turns).to_have_count(1)
    page.click("[data-outcome='']")
    page.fill("#search", "C4321")
    expect(turns).to_have_count(2)
    assert (page.locator("img").count(), complaints) == (0, [])
