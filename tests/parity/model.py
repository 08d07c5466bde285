"""The scripted model. It speaks the chat completions and the Responses API, and gives equal runs equal ids."""

import json
from collections import defaultdict, deque

from tests.support.model_server import calls, events, fail, say


class Script:
    """A `ModelServer`'s default step. A model is named after its shape, and "SHAPE.JOB" needs no script."""

    def __init__(self):
        self.answers = defaultdict(deque)
        self.requests = defaultdict(list)

    def __call__(self, request):
        name = request.body["model"]
        # Turnlane always streams.
        self.requests[name].append({k: v for k, v in request.body.items() if not k.startswith("stream")})
        number = len(self.requests[name])
        if "." in name:
            answer = f"Answer {number} of {name}."
        elif self.answers[name]:
            answer = self.answers[name].popleft()
        else:
            return fail(400, "The script has no more answers in this turn.")(request)
        items = answer if isinstance(answer, list) else [answer]
        text = next((each for each in items if isinstance(each, str)), None)
        made = [(*each, f"call_{number}_{at}") for at, each in enumerate(items) if isinstance(each, tuple)]
        if request.path.endswith("/responses"):
            return _respond(request, number, text, made)
        return (calls(*made, text=text) if made else say(text[:4], text[4:]))(request)


def _respond(request, number, text, made):
    items = [
        {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": f"sealed {number}"}
    ]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        items.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content})
    for name, arguments, call_id in made:
        call = {"call_id": call_id, "name": name, "arguments": json.dumps(arguments)}
        items.append({"type": "function_call", "id": f"fc_{call_id}", **call})
    items[1:] = [item | {"status": "completed"} for item in items[1:]]
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 2}}
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": request.body["model"]}
    whole = head | {"status": "completed", "output": items, "usage": usage}
    if not request.body.get("stream"):
        return request.respond(200, whole)
    stream = [("created", {"response": head | {"status": "in_progress", "output": []}})]
    for at, item in enumerate(items):
        stream += [
            (kind, {"output_index": at, "item_id": item["id"], **more}) for kind, more in _events(item)
        ]
    stream.append(("completed", {"response": whole}))
    numbered = ({"type": f"response.{k}", "sequence_number": n, **more} for n, (k, more) in enumerate(stream))
    return events(*numbered)(request)


def _events(item):
    if item["type"] == "message":
        [part] = item["content"]
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        yield "content_part.added", {"content_index": 0, "part": part | {"text": ""}}
        yield "output_text.delta", {"content_index": 0, "delta": part["text"]}
        yield "output_text.done", {"content_index": 0, "text": part["text"]}
        yield "content_part.done", {"content_index": 0, "part": part}
    elif item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
        yield "function_call_arguments.delta", {"delta": item["arguments"]}
        yield "function_call_arguments.done", {"arguments": item["arguments"]}
    else:
        yield "output_item.added", {"item": {"type": "reasoning", "id": item["id"], "summary": []}}
    yield "output_item.done", {"item": item}
