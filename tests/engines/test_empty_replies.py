"""What an empty reply means depends on why the model stopped, and never on the words of the error."""

import pytest

from tests.engines.attempts import exchanges, model
from tests.support.model_server import say
from turnlane.core.triggers import event_message
from turnlane.engines.failures import EmptyReply
from turnlane.engines.told import means_silence


@pytest.mark.parametrize(
    ("message", "incomplete", "is_silence"),
    [("filter, max_tokens, cut short", None, True), ("", "length", False), ("", "content_filter", False)],
)
def test_only_a_model_that_ended_by_itself_is_silent(message, incomplete, is_silence):
    assert means_silence(EmptyReply(message, incomplete)) is is_silence


def test_an_ending_that_only_mentions_a_filter_is_silence_after_an_event(server):
    server.script(say(finish_reason="unfiltered"))
    assert model(server).run([event_message("ping")], trigger="event").output == []


@pytest.mark.parametrize(("reason", "starts_trials"), [("unfiltered", False), ("content_filter", True)])
def test_only_a_filtered_reply_starts_a_search_of_the_history(server, reason, starts_trials):
    server.default = say(finish_reason=reason)
    assert model(server).error(history=exchanges(2)).code == "empty_reply"
    assert (len(server.requests) > 1) is starts_trials


def test_a_reply_of_only_white_space_is_empty(server):
    server.default = say("\n\n")
    assert model(server).error().code == "empty_reply"
