"""Renders the prompts of random histories with real chat templates: `make chat-templates ARGS="MODEL ..."`.

It is not part of the test suite, since it needs `transformers` and a model hub. Only tokenizers are downloaded.
"""

import json
import random
import subprocess
import sys

from tests.engines.attempts import assistant, calling, result, system, user
from tests.real_model import ENVIRONMENT, MODEL, install
from turnlane.engines.prompt.concessions import CALLS_AS_TEXT, SYSTEM_AS_USER, Concession
from turnlane.engines.prompt.plain import plain_prompt
from turnlane.engines.prompt.sequence import repair

MODELS = [MODEL, "Qwen/Qwen3.5-0.8B", "google/gemma-3-270m-it", "mistralai/Mistral-7B-Instruct-v0.3"]
RENDER = """
import json, sys
from transformers import AutoTokenizer

cases, rendered_by, failed = json.load(sys.stdin), 0, 0
for name in sys.argv[1:]:
    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
    except OSError:
        print(f"{name}: cannot be downloaded")
        continue

    def renders(messages, words):
        messages = json.loads(json.dumps(messages))
        try:
            # Servers parse the arguments before they render.
            for call in (call for message in messages for call in message.get("tool_calls", ())):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
            text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        except Exception:
            return False
        return all(word in text for word in words)

    stored = sum(renders(case["stored"], case["words"]) for case in cases)
    plain = sum(renders(case["prompts"][0], case["words"]) for case in cases)
    some = sum(any(renders(prompt, case["words"]) for prompt in case["prompts"]) for case in cases)
    print(f"{name}: of {len(cases)}, {stored} render as stored, {plain} plain, {some} plain or plainer")
    rendered_by, failed = rendered_by + 1, failed + len(cases) - some
sys.exit(bool(failed or not rendered_by))
"""


def case(rng):
    history, words = [], []
    for number in range(rng.randrange(12)):
        word = f"word{number}."
        said = [user(word), assistant(word), system(word), {"role": "developer", "content": word}]
        said += [user([{"type": "text", "text": word}]), result("call_0", word)]
        unsaid = [assistant(""), calling("call_0"), calling("call_0", "b", arguments='{"at')]
        history.append(message := rng.choice(said + unsaid))
        words += [word] * (message in said)
    parts = (*repair(history, [user("Hello?")]), [])
    forms = [Concession("form", name) for name in (CALLS_AS_TEXT, SYSTEM_AS_USER)]
    prompts = [
        plain_prompt("openai", "Be brief.", parts, dict, frozenset(forms[:n])).messages for n in range(3)
    ]
    return {"stored": [system("Be brief."), *parts[0], *parts[1]], "prompts": prompts, "words": words}


def main():
    install()
    cases = json.dumps([case(random.Random(seed)) for seed in range(300)])
    command = [ENVIRONMENT / "bin/python", "-c", RENDER, *(sys.argv[1:] or MODELS)]
    return subprocess.run(command, input=cases, text=True, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
