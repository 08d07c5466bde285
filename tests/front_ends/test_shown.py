import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnlane.web.protocols.items import Call, Text
from turnlane.web.protocols.shown import Retraction, Shown, with_live

REPLIES = st.lists(
    st.text("ab", min_size=1, max_size=3).map(Text) | st.just(Call("1", "tool", "{}")), max_size=4
)


def texts_after(events):
    texts = []
    for event in events:
        if isinstance(event, Retraction):
            texts = []
        elif isinstance(event, Text):
            texts.append(event.text if event.is_new else texts.pop() + event.text)
    return texts


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(REPLIES, max_size=4), REPLIES)
def test_whatever_was_streamed_a_client_ends_with_the_stored_texts(streamed, stored):
    shown = Shown()
    events = [event for items in streamed for event in shown.move_to("turn", items)]
    events += shown.move_to("turn", stored, final=True)
    assert texts_after(events) == [item.text for item in stored if isinstance(item, Text)]


def test_an_attempt_that_says_the_same_again_goes_on_where_the_last_one_stopped():
    shown = Shown()
    events = [event for text in ("One t", "On", "One two") for event in shown.move_to("turn", [Text(text)])]
    assert events[1:] == [Text("One t"), Text("wo", is_new=False)]


@pytest.mark.parametrize(
    ("live", "added"),
    [([], []), (["On"], []), (["One", "Tw"], []), (["One", "Two", "Th"], ["Th"]), (["Th"], ["Th"])],
)
def test_live_text_adds_only_what_has_not_been_saved(live, added):
    saved = [Text("One"), Call("1", "tool", "{}"), Text("Two")]
    assert with_live(saved, live) == [*saved, *map(Text, added)]
