"""The real JavaScript clients against a real stack. Each script's scenarios share one Node process."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.node import MODULES, require_node

pytestmark = pytest.mark.slow

CLIENTS = Path(__file__).with_name("clients")


@pytest.fixture
def node(shop):
    require_node()

    def run(*arguments):
        stack = shop.stack
        ran = subprocess.run(
            ["node", *arguments], env=stack.env, cwd=stack.folder, capture_output=True, text=True, timeout=110
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    return run


@pytest.mark.parametrize("command", ["ai_sdk.js 6", "ai_sdk.js 7", "ag_ui.js", "openai.js"])
def test_a_real_client_passes_its_scenarios(node, command):
    script, *arguments = command.split()
    assert "ran " in node(CLIENTS / script, *arguments)


def test_openapi_typescript_gives_typed_stream_events(shop, node, tmp_path):
    (document := tmp_path / "openapi.json").write_bytes(shop.http.get("/openapi.json").content)
    node(MODULES / "openapi-typescript/bin/cli.js", document, "--output", tmp_path / "api.ts")
    program = shutil.copy(CLIENTS / "typed_events.ts", tmp_path)
    node(MODULES / "typescript/bin/tsc", "--strict", "--noEmit", "--skipLibCheck", "--lib", "es2022", program)


def test_the_document_defines_each_model_once(shop):
    schemas = shop.http.get("/openapi.json").json()["components"]["schemas"]
    assert [name for name, schema in schemas.items() if schema.get("title") == "Turn"] == ["Turn"]
    assert not [name for name in schemas if "." in name]
