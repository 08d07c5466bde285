import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.files.test_files import Owner
from tests.support.api import error_of, ok, path
from tests.support.messaging import AGENTS, FILES, inline, mark, photo
from tests.support.servers import free_port
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(params=["s3", "file"])
def store(request, tmp_path):
    """The settings for a store, and a function that counts its objects."""
    if request.param == "file":
        yield (
            {"TURNLANE_FILES_URL": (tmp_path / "files").as_uri()},
            lambda: len(list(tmp_path.glob("files/*"))),
        )
        return
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    url, login = f"http://127.0.0.1:{port}", {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    s3 = boto3.client("s3", endpoint_url=url, region_name="us-east-1", **login)
    s3.create_bucket(Bucket="shop")
    env = {name.upper(): value for name, value in login.items()} | {"AWS_REGION": "us-east-1"}
    env |= {"TURNLANE_FILES_URL": "s3://shop/files", "AWS_ENDPOINT_URL": url, "AWS_ALLOW_HTTP": "true"}
    yield env, lambda: s3.list_objects_v2(Bucket="shop", Prefix="files/")["KeyCount"]
    server.stop()


def test_files_move_to_the_store_are_read_from_it_and_are_erased_there(make_stack, store):
    env, count = store
    stack = make_stack(AGENTS, FILES)
    ana, picture = Owner(stack), photo()
    file_id = ana.show("a", inline(picture))["input"][0]["content"][1]["file"]["file_id"]
    unused = ana.client.files.upload(b"unused", "a.txt", "text/plain")
    stack.sql("UPDATE files SET keep_until = now() WHERE id = %s", [unused.id])
    stack.workers[0].kill()
    stack.start_worker(env=env)
    wait_until(lambda: stack.sql("SELECT data FROM files") == [(None,)] and count() == 1)
    assert ana.chat("a", "history please") == mark(inline(picture))
    assert "TURNLANE_FILES_URL" in error_of(ana.http.get(f"/v1/files/{file_id}"), 503)["message"]
    stack.web.kill()
    stack.start_web(env=env)
    assert ana.client.files.content(file_id) == picture.data
    ok(ana.http.delete(path("a")))
    wait_until(lambda: count() == 0 and not stack.sql("SELECT 1 FROM dropped_objects"))
