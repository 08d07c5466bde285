"""The messages that a turn becomes on a platform. The same turn always gives the same ones, in the same order."""

from collections.abc import Iterator, Sequence

from turnlane.core.jsonio import Json
from turnlane.core.messages import as_parts, text_of
from turnlane.core.questions import options_of
from turnlane.features.channels.adapter import Adapter
from turnlane.features.channels.events import Button, Part
from turnlane.features.channels.markdown import Span, read_markdown
from turnlane.features.files.types import named_file

# A button's data is one of these or the place of a choice, then ":" and the id of the approval or the turn.
YES, NO = "y", "n"


def text_parts(adapter: Adapter, conversation: str, turn: Json) -> Iterator[Part]:
    def parts(spans: list[Span], buttons: Sequence[Button] = ()) -> list[Part]:
        texts = adapter.markup(conversation, bool(buttons)).messages(spans)
        return [Part(text, buttons if place == len(texts) else ()) for place, text in enumerate(texts, 1)]

    text, labels = turn.get("output_text") or "", adapter.settings.texts
    asked = [each for each in turn.get("approvals", ()) if each.get("prompt")]
    # What is to be confirmed may quote the customer, and must not be read as Markdown.
    for approval in reversed(asked):
        text = text.rstrip().removesuffix(approval["prompt"])
    if question := turn.get("question"):
        # The turn's text is the question. The agent may have given a reply just before it.
        for message in (turn.get("output") or [])[-2:-1]:
            if message["role"] == "assistant":
                yield from parts(read_markdown(text_of(message)))
        yield from parts(*_question(adapter, turn["id"], text, options_of(question["value"])))
    else:
        # Staff type plain text, and Turnlane's own notices have no kind.
        yield from parts(read_markdown(text) if turn.get("kind") == "reply" else [Span(text)])
    for approval in asked:
        buttons = [Button(labels.yes, f"{YES}:{approval['id']}"), Button(labels.no, f"{NO}:{approval['id']}")]
        yield from parts([Span(approval["prompt"])], buttons if adapter.max_buttons >= 2 else ())


def files_of(turn: Json) -> list[Json]:
    """What follows the text: the files that the agent has attached, or that a person's reply names."""
    if turn.get("kind") != "append":
        return list(turn.get("attachments", ()))
    named = (named_file(part) for message in turn["input"] for part in as_parts(message.get("content")))
    return [file | {"id": file["file_id"]} for file in named if file]


def _question(
    adapter: Adapter, turn_id: str, text: str, choices: list[str]
) -> tuple[list[Span], list[Button]]:
    spans = read_markdown(text)
    fit = len(set(choices)) == len(choices) and all(len(each) <= adapter.max_label for each in choices)
    labels = choices if fit else [str(place) for place in range(1, len(choices) + 1)]
    has_buttons = len(choices) <= adapter.max_buttons
    if not (fit and has_buttons):
        spans += [
            Span(f"\n{f'{place}.' if has_buttons else '•'} {each}") for place, each in enumerate(choices, 1)
        ]
    return spans, [Button(label, f"{place}:{turn_id}") for place, label in enumerate(labels) if has_buttons]
