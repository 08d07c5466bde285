import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.platforms.slack import read_mrkdwn
from tests.support.platforms.telegram import read_html
from turnlane.config.channels import Channel
from turnlane.features.channels.markdown import Span, read_markdown
from turnlane.features.channels.markup import Markup, utf16_length
from turnlane.features.channels.parts import text_parts
from turnlane.features.channels.platforms.slack import Slack
from turnlane.features.channels.platforms.telegram import Telegram
from turnlane.features.channels.platforms.whatsapp import WhatsApp

PIECES = [
    *("*", "**", "_", "~~", "`", "```\n", "\n", "\n\n", " ", "- ", "1. ", "> ", "# ", "|", "|-|\n", "    "),
    *("[", "](https://a.example/?a&b)", "](tg://x)", "<", ">", "&", "&amp;", "<b>", "<@U1>", "@name", "\\"),
    *("word", "A sentence. ", "😀", "👨‍👩‍👧", "字"),
]


@pytest.fixture(scope="module")
def adapters():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANY", "any-token")
        given = Channel(kind="", agent="", token_env="ANY", secret_env="ANY", api_url="http://127.0.0.1:1")
        return {kind.__name__.lower(): kind(given) for kind in (Telegram, WhatsApp, Slack)}


def squeezed(text):
    return re.sub(r"[\s*_~`]", "", text)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=80).map("".join), st.sampled_from([40, 300]))
def test_any_markdown_gives_messages_that_are_well_formed_fit_and_lose_nothing(adapters, text, limit):
    spans = read_markdown(text)
    for kind, read in (("telegram", read_html), ("slack", read_mrkdwn), ("whatsapp", str)):
        markup = adapters[kind].markup("-1", False)
        markup.limit = limit
        written = markup.messages(spans)
        shown = list(map(read, written))
        assert all(0 < utf16_length(each) <= limit for each in (shown if kind == "telegram" else written))
        # A link's address may be added.
        rest = iter(squeezed("".join(shown)))
        assert all(letter in rest for letter in squeezed("".join(span.text for span in spans)))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("# Title\n\n- a\n  1. b\n- c", "*Title*\n\n• a\n   1. b\n• c"),
        ("***both*** and **a\nb** and ~~no~~", "_*both*_ and *a*\n*b* and ~no~"),
        ("2*3*4 and snake_case_name", "2*3*4 and snake_case_name"),
        ("| a | b |\n|-|-|\n| 1 | 2 |", "*a* | *b*\n1 | 2"),
        ("```py\n  x = 1\n```", "```  x = 1```"),
        ("> said\n> so", "> said\n> so"),
        ("<https://a.example> ![](https://b.example/c.png)", "https://a.example https://b.example/c.png"),
        ("[a]: https://a.example", "[a]: https://a.example"),
        (">" * 100 + " deep", ">" * 100 + " deep"),
    ],
)
def test_how_markdown_is_written(adapters, text, shown):
    assert adapters["whatsapp"].markup("", False).messages(read_markdown(text)) == [shown]


@pytest.mark.parametrize(
    "parts",
    [
        ["One. Two three.\n\n", "Four\nfive six"],
        ["One two. Three\n", "four. Five six"],
        ["One two three. ", "Four five six"],
        ["One two three four ", "five six"],
        ["x" * 15, "👨‍👩‍👧x"],
        ["x" * 14 + "🇩🇪", "🇫🇷"],
        ["x" * 19, "e\u0301x"],
    ],
)
def test_a_long_text_is_cut_at_the_best_place(parts):
    assert Markup(20).messages([Span("".join(parts))]) == [each.rstrip() for each in parts]


def test_telegram_counts_utf16_units_after_the_tags_and_at_most_a_hundred_entities(adapters):
    markup = adapters["telegram"].markup("1", False)
    assert len(markup.messages(read_markdown(f"**{'&' * 4096}**"))) == 1
    assert [len(read_html(each)) for each in markup.messages([Span("😀" * 2049)])] == [2048, 1]
    assert [each.count("<b>") for each in markup.messages(read_markdown("**a** " * 150))] == [100, 50]
    code = markup.messages(read_markdown("```\n" + "  line\n" * 1000 + "```"))
    assert len(code) == 2 and all(
        each.startswith("<pre>  line") and each.endswith("line</pre>") for each in code
    )


@pytest.mark.parametrize(
    ("options", "text", "labels"),
    [
        (["Red", "Blue"], "Which?", ["Red", "Blue"]),
        (["Red", "B" * 21], f"Which?\n1. Red\n2. {'B' * 21}", ["1", "2"]),
        (list("abcd"), "Which?\n• a\n• b\n• c\n• d", []),
    ],
)
def test_choices_that_do_not_fit_on_buttons_are_listed(adapters, options, text, labels):
    turn = {
        "id": "turn_1",
        "output_text": "Which?",
        "question": {"value": {"question": "Which?", "options": options}},
    }
    [part] = text_parts(adapters["whatsapp"], "", turn)
    assert (part.text, [button.label for button in part.buttons]) == (text, labels)
