"""Results to compare and report, in few words."""

from turnlane.transcripts.comparing.results import turn_result


def said(text):
    return {"role": "assistant", "content": text}


def call(name, arguments):
    return {
        "role": "assistant",
        "tool_calls": [{"id": "c", "function": {"name": name, "arguments": arguments}}],
    }


def result(recorded, output, **fields):
    recorded, output = ([said(side)] if isinstance(side, str) else side for side in (recorded, output))
    usual = {
        "conversation": "a",
        "turn": 1,
        "input": [{"role": "user", "content": "Hi"}],
        "status": "completed",
    }
    return turn_result(recorded=recorded, output=output, **usual | fields)
