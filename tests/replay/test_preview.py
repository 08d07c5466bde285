"""What the server says of a file before it is replayed."""

import asyncio
import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest

from turnlane.client import AsyncClient, Client
from turnlane.core.errors import InvalidRequest

LOG = b"case,role,text\n1,user,Hi\n1,clerk,Yes\n2,user,Bye\n2,--encoding,?\n"


def test_a_preview_says_what_an_upload_would_read_and_stores_nothing(http):
    sent = {
        "data": {"skip_bad": "true", "roles": "clerk=assistant"},
        "files": {"file": ("a", gzip.compress(LOG))},
    }
    preview = http.post("/v1/replays/preview", **sent).json()
    assert (preview["conversations"], preview["turns"], preview["skipped"]) == (1, 2, 1)
    assert [message["content"] for message in preview["first"]["messages"]] == ["Hi", "Yes", "Bye"]
    assert "`id_field`" in next(iter(preview["notes"]))
    assert '"--encoding". Say which it is, as in `roles`: NAME=user' in preview["problems"][0]["cause"]
    assert http.get("/v1/replays").json()["data"] == []
    sent["data"]["start"] = "false"
    made = http.post("/v1/replays/upload", **sent).json()
    assert all(made[name] == preview[name] for name in ("turns", "skipped", "problems", "notes"))


def test_both_clients_preview_a_file(site):
    options = {"skip_bad": True, "id_field": "case", "roles": {"clerk": "assistant"}}

    async def preview():
        async with AsyncClient(site.url, site.key) as client:
            return await client.preview_file(LOG, **options)

    with Client(site.url, site.key) as client:
        with pytest.raises(InvalidRequest, match=r"(?s)\n  line 3: .*`skip_bad`"):
            client.preview_file(LOG)
        assert client.preview_file(LOG, **options)["conversations"] == 2
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(asyncio.run, preview()).result()["first"]["id"] == "1"
