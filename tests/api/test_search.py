"""Finding sessions by what was said in them, through the web process and the workers' index."""

import pytest

from tests.support.api import Api, error_of, ok, path, unique
from tests.support.waiting import wait_until
from turnlane.sdk import Client

SAID = {
    "refund": "My <b>Refunds</b> for order A-1042 never came, mail ann@example.com",
    "chinese": "你好，我想申请退款，订单号是1042。",
    "apart": "上海 海南 申请 请退",
    "accents": "Größe des CAFÉS, Привет, ＡＢＣ, नमस्ते दुनिया",
    "unspaced": "ｶﾞｲﾄﾞを か\u3099っこう น้ำดื่ม",
    "long": "start " + "filler " * 300 + "needle " + "filler " * 300,
}


def new_tenant(api):
    return api.stack.client(api.stack.new_key(unique("search")))


def search(http, q, **params):
    return ok(http.get("/v1/sessions", params={"q": q, **params}))["data"]


def found(http, q, **params):
    return sorted(session["id"] for session in search(http, q, **params))


@pytest.fixture(scope="module")
def http(api):
    with new_tenant(api) as http:
        for name, text in SAID.items():
            Api(api.stack, http).append(name, [{"type": "text", "text": f"{text} all"}], "user", wait=60)
        wait_until(lambda: len(found(http, "all")) == len(SAID))
        yield http


@pytest.mark.parametrize(
    "q, marked",
    [
        ("refund NEVER", {"refund": ["Refunds", "never"]}),
        ('"refund"', {}),
        ('"never came"', {"refund": ["never came"]}),
        ('"came never"', {}),
        ("refund needle", {}),
        ("a-1042", {"refund": ["A-1042"]}),
        ("1042", {"refund": ["1042"], "chinese": ["1042"]}),
        ("104", {}),
        ("ann@example.com", {"refund": ["ann@example.com"]}),
        ("退款", {"chinese": ["退款"]}),
        ("申请退", {"chinese": ["申请退"]}),
        ("上海南", {}),
        ("款 订", {"chinese": ["款", "订"]}),
        ("是1042", {"chinese": ["是1042"]}),
        ("grosse cafe привет abc दुनिया", {"accents": ["Größe", "CAFÉS", "Привет", "ＡＢＣ", "दुनिया"]}),
        ("ガイド がっこう", {"unspaced": ["ｶﾞｲﾄﾞ", "か\u3099っこう"]}),
        ("ガ น้ำ", {"unspaced": ["ｶﾞ", "น้ำ"]}),
        ("カ", {}),
        ("never' | !(came:* \\", {"refund": ["never", "came"]}),
    ],
)
def test_a_search_finds_words_and_marks_them(http, q, marked):
    assert {
        session["id"]: [part["text"] for part in session["matches"][0]["parts"] if part["matched"]]
        for session in search(http, q)
    } == marked


def test_a_match_is_plain_text_cut_down_to_its_words(api, http):
    client = Client(api.stack.url, http.headers["Authorization"].split()[1])
    [[match]] = [session.matches for session in client.sessions.search("refund")]
    assert (match.text, match.role) == (f"{SAID['refund']} all", "user")
    assert match.message_id == next(client.sessions.messages("refund")).id
    text = search(http, "needle")[0]["matches"][0]["text"]
    assert "needle" in text and text[0] == text[-1] == "…" and len(text) < 200


def test_a_search_keeps_to_its_scopes_and_filters(api, http):
    assert found(api.http, "ann@example.com", all_scopes=True) == []
    other = {"Turnlane-Scope": "other"}
    for all_scopes, count in ((False, 0), (True, 2)):
        params = {"q": "1042", "all_scopes": all_scopes}
        assert len(ok(http.get("/v1/sessions", params=params, headers=other))["data"]) == count
    assert found(http, "1042", id_contains="HIN") == ["chinese"]
    assert error_of(http.get("/v1/sessions", params={"q": "?!"}), 400)["param"] == "q"


def test_every_kind_of_erasure_takes_words_out_at_once(api):
    with new_tenant(api) as http:
        own = Api(api.stack, http)
        turns = {
            name: own.run(name, f"secret {name};say fine") for name in ("erased", "deleted", "edited", "old")
        }
        ok(http.post(path("erased", "/fork"), json={"id": "fork"}))
        response = ok(http.post("/v1/responses", json={"model": "scripted", "input": "secret response"}))
        wait_until(lambda: len(found(http, "secret", all_scopes=True)) == 6)

        ok(http.delete(path("erased")))
        ok(http.delete(path("deleted", f"/messages/{own.rows('deleted')[0]['id']}")))
        own.run("edited", "public", replaces=turns["edited"]["id"])
        ok(http.delete(f"/v1/responses/{response['id']}"))
        assert found(http, "secret", all_scopes=True) == ["fork", "old"]
        assert found(http, "fine") == ["deleted", "fork", "old"]

        wait_until(lambda: found(http, "public") == ["edited"])
