"""Reading a file that a test holds in memory."""

import io
import json
import zipfile

from openpyxl import Workbook

from turnlane.core.messages import text_of
from turnlane.transcripts.names import ReadOptions
from turnlane.transcripts.reading import ConversationFile


def as_bytes(data):
    data = data if isinstance(data, str | bytes) else json.dumps(data)
    return data.encode() if isinstance(data, str) else data


def opened(data, **options):
    return ConversationFile(io.BytesIO(as_bytes(data)), ReadOptions(**options))


def read(data, **options):
    with opened(data, **options) as file:
        file.check(skip_bad=False)
        return list(file)


def notes(data, **options):
    with opened(data, **options) as file:
        return "\n".join(file.notes)


def said(conversation):
    """A line for each text and call. A result is shown with the name of the call that it answers."""
    lines, names = [], {}
    for message in conversation.messages:
        assert message.keys() <= {"role", "content", "name", "tool_calls", "tool_call_id"}
        if message["content"] is not None:
            who = names[message["tool_call_id"]] if message["role"] == "tool" else message["role"]
            lines.append(f"{who}: {text_of(message)}")
        for call in message.get("tool_calls", ()):
            names[call["id"]] = call["function"]["name"]
            lines.append(f"call {call['function']['name']} {json.loads(call['function']['arguments'])}")
    return lines


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, as_bytes(data))
    return buffer.getvalue()


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()
