import base64
import json

import pytest

from tests.support.api import Api, error_of, ok, path, unique
from tests.support.messaging import inline, mark, photo
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until
from turnlane.sdk import AgentHarness, Client, InvalidRequest, NotFound


class Owner(Api):
    def __init__(self, stack, key=None, scope=None):
        self.scope = scope or unique("scope")
        super().__init__(stack, stack.client(key, Turnlane_Scope=self.scope))
        self.client = Client(stack.url, key or stack.key, scope=self.scope)

    def show(self, session, *parts, text="Look", **options):
        return self.run(session, [said(*parts, text=text)], **options)

    def stored(self):
        return [size for (size,) in self.stack.sql("SELECT size FROM files WHERE scope = %s", [self.scope])]

    def export(self):
        return ok(self.http.get("/v1/export"))["data"]


def said(*parts, text="Look"):
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts]}


def encoded(size=20_000):
    return base64.b64encode(photo(size).data).decode()


@pytest.fixture
def owners(channel_stack):
    made = []
    yield lambda **options: made.append(Owner(channel_stack, **options)) or made[-1]
    for each in made:
        each.http.close()
        each.client.close()


@pytest.fixture
def ana(owners):
    return owners()


@pytest.mark.parametrize(
    "part",
    [
        {
            "type": "image_url",
            "image_url": {"url": f"data:image/png;base64,{encoded()}", "detail": "low"},
            "x": 1,
        },
        {
            "type": "file",
            "file": {"file_data": f"data:application/zip;base64,{encoded()}", "filename": "a.zip"},
        },
        {"type": "input_audio", "input_audio": {"data": encoded(), "format": "wav"}},
    ],
    ids=["image", "file", "audio"],
)
def test_inline_data_is_stored_once_and_the_engine_and_an_export_get_it_as_it_was_sent(ana, part):
    with Receiver() as receiver:
        turn = ana.show("a", part, callback_url=receiver.url, key="once")
        [callback] = wait_until(lambda: receiver.accepted("a"))
    assert ana.show("a", part, key="once")["id"] == turn["id"]
    assert turn["output_text"] == ana.show("b", part)["output_text"] == f"Re: Look {mark(part)}"
    assert ana.chat("a", "history please") == mark(part) and ana.stored() == [20_000]
    assert max(map(len, (json.dumps(turn), json.dumps(ana.rows("a")), callback.body))) < 3000
    assert ana.export()[0]["messages"][0] == said(part)


@pytest.mark.parametrize(
    "part",
    [
        inline(photo(100)),
        {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "?" * 9000}},
        {"type": "image_url", "image_url": "x" * 9000},
        {"type": "file", "file": {"file_id": "file-of-a-provider"}},
        {"type": "file", "file": ["x" * 9000]},
        {"type": "input_audio", "input_audio": {"data": "A" * 9000}},
    ],
    ids=range(6),
)
def test_what_is_small_or_is_not_ours_to_read_stays_as_it_is(ana, part):
    turn = ana.show("a", part)
    assert (turn["input"], turn["output_text"], ana.stored()) == ([said(part)], f"Re: Look {mark(part)}", [])


def test_an_upload_can_be_named_and_read_only_in_its_scope(ana, owners, channel_stack):
    picture = photo()
    file = ana.client.files.upload(picture.data, "a.jpg", "image/jpeg")
    assert (file.filename, file.size, ana.client.files.content(file)) == ("a.jpg", 20_000, picture.data)
    assert ana.show("a", file.part)["output_text"] == f"Re: Look {mark(inline(picture))}"
    for other in (owners(), owners(key=channel_stack.new_key(unique("tenant")), scope=ana.scope)):
        with pytest.raises(NotFound):
            other.client.files.content(file.id)
        assert error_of(other.post("a", [said(file.part)]), 400)["code"] == "file_not_found"
        assert other.http.get(path("a")).status_code == 404


@pytest.mark.parametrize(
    "media_type", ["text/html", "image/svg+xml", "application/pdf", "image/png", "nonsense"]
)
def test_a_browser_never_runs_a_file(ana, media_type):
    name = {"filename": '../"evil"\r\n.html'}
    file = ok(
        ana.http.post("/v1/files", content=b"<script>", params=name, headers={"Content-Type": media_type})
    )
    headers = ana.http.get(f"/v1/files/{file['id']}").headers
    assert headers["Content-Type"] == (
        "image/png" if media_type == "image/png" else "application/octet-stream"
    )
    assert headers["Content-Disposition"] == "attachment; filename*=UTF-8''%22evil%22.html"
    assert headers["X-Content-Type-Options"] == "nosniff" and "sandbox" in headers["Content-Security-Policy"]


def test_an_upload_that_is_too_large_or_empty_is_refused(ana):
    for content in (b"x" * (2**20 + 1), b"x" * 2**21, iter([b"x" * 2**20, b"x" * 2**20])):
        assert error_of(ana.http.post("/v1/files", content=content), 413)["message"].endswith("up to 1 MB.")
    assert "empty" in error_of(ana.http.post("/v1/files"), 400)["message"] and ana.stored() == []


def test_a_file_follows_a_fork_and_is_erased_with_its_last_session(ana):
    picture = photo()
    ana.show("a", ana.client.files.upload(picture.data, "a.jpg", "image/jpeg").part)
    ok(ana.http.post(path("a", "/fork"), json={"id": "b"}))
    ok(ana.http.delete(path("a")))
    assert ana.chat("b", "history please") == mark(inline(picture))
    ok(ana.http.delete(path("b")))
    assert ana.stored() == []


def test_a_file_is_erased_with_the_last_message_that_names_it_and_an_upload_with_its_scope(ana):
    part = inline(photo())
    ana.show("a", part, inline(photo(30_000))), ana.show("a", part)
    first, _, second, _ = ana.rows("a")
    for row, left in ((first, [20_000]), (second, [])):
        ok(ana.http.delete(path("a", f"/messages/{row['id']}")))
        assert ana.stored() == left
    ana.client.files.upload(b"unused", "a.txt", "text/plain")
    ok(ana.http.delete("/v1/scope"))
    assert ana.stored() == []


def test_a_regenerated_turn_keeps_its_file(ana):
    turn = ana.show("a", inline(photo()))
    again = ok(ana.http.post(path("a", "/turns"), json={"replaces": turn["id"]}, params={"wait": 60}))
    assert again["output_text"] == turn["output_text"] and again["input"] == turn["input"]


def test_an_export_has_every_file_and_can_be_imported_anywhere(ana, owners):
    picture, ben = photo(), owners()
    uploads = (
        (picture.data, "a.jpg", "image/jpeg"),
        (b"Hello", "a.ogg", "audio/ogg"),
        (b"PK", "a.zip", "x/zip"),
    )
    ana.show("a", *(ana.client.files.upload(*each).part for each in uploads), agent="listening")
    ana.chat("a", "invoice please", agent="counter", handoff=True)
    [exported] = ana.export()
    assert base64.b64decode(exported["attachments"][0]["data"]).startswith(b"%PDF")
    for owner, outcome in ((ana, "unchanged"), (ben, "created"), (ben, "unchanged")):
        assert (
            ok(owner.http.post("/v1/import", json={"conversations": [exported]}))["data"][0]["outcome"]
            == outcome
        )
    assert ben.rows("a")[0]["message"] == ana.rows("a")[0]["message"]
    ok(ana.http.delete(path("a")))
    assert ben.chat("a", "history please") == mark(inline(picture))


def test_an_inline_image_that_an_earlier_release_stored_still_reaches_the_engine(ana):
    part, row = inline(photo()), "UPDATE turns SET input = %s WHERE id = %s"
    ana.submit("a", "hold on")
    waiting = ana.submit("a", "Look")
    ana.stack.sql(row, [json.dumps([said(part)]), waiting["id"]])
    (ana.stack.folder / "go a").touch()
    assert ana.wait(waiting)["output_text"] == f"Re: Look {mark(part)}"
    assert ana.chat("a", "history please") == mark(part) and ana.rows("a")[2]["message"] == said(part)


def test_openais_routes_store_files_too_and_know_a_history_that_is_sent_again(ana):
    part = inline(photo())
    body = {
        "model": "counter",
        "messages": [said(part), {"role": "assistant", "content": "Nice"}, said(text="history x")],
    }
    assert ok(ana.http.post("/v1/chat/completions", json=body))["choices"][0]["message"]["content"] == mark(
        part
    )
    image = {"type": "input_image", "image_url": part["image_url"]["url"]}
    first = ok(
        ana.http.post(
            "/v1/responses", json={"model": "counter", "input": [{"role": "user", "content": [image]}]}
        )
    )
    [listed] = ok(ana.http.get(f"/v1/responses/{first['id']}/input_items"))["data"]
    again = {"model": "counter", "input": [{"role": "user", "content": listed["content"]}]}
    assert mark(part) in ana.http.post("/v1/responses", json=again).text and ana.stored() == [20_000]


def test_a_retry_sends_what_a_tool_attached_before_the_turn_failed(ana):
    session = unique()
    (broken := ana.stack.folder / f"broken {session}").touch()
    failed = ana.run(session, "invoice please", agent="alone")
    broken.unlink()
    again = ok(ana.http.post(f"/v1/turns/{failed['id']}/retry", params={"wait": 60}))
    [file] = ana.client.turns.get(again["id"]).attachments
    assert failed["attachments"] == [] and ana.client.files.content(file).startswith(b"%PDF")
    assert (
        ana.stack.sql(
            "SELECT 1 FROM steps WHERE root_id = %s AND length(effects::text) > 1000", [failed["id"]]
        )
        == []
    )
    ok(ana.http.delete(path(session)))
    assert ana.stored() == []


def test_the_harness_shows_what_was_attached():
    def reply(turn):
        with pytest.raises(InvalidRequest, match="1 byte to 20 MiB"):
            turn.attach(b"", "empty.txt", "text/plain")
        turn.attach(b"1,2", "list.csv", "text/csv")
        return "Here."

    harness = AgentHarness(reply)
    assert (harness.chat("a", "Hi"), harness.attachments("a")) == ("Here.", {"list.csv": b"1,2"})


def test_a_file_that_was_changed_in_the_store_is_not_served(ana):
    file = ana.client.files.upload(b"Pay 1", "a.txt", "text/plain")
    ana.stack.sql("UPDATE files SET data = 'Pay 9' WHERE scope = %s", [ana.scope])
    assert error_of(ana.http.get(f"/v1/files/{file.id}"), 409)["code"] == "integrity_error"
    assert ana.show("a", file.part)["error"]["code"] == "integrity_error"
