import pytest

from tests.support.api import FILES, Api, config, error_of, ok, path

ITS = "session_pk = (SELECT pk FROM turnlane.sessions WHERE id = %(session)s)"
TAMPERING = {
    "edited": (
        [
            f"""UPDATE turnlane.messages SET message = message || '{{"content": "x"}}' WHERE {ITS} AND position = 2"""
        ],
        "Message 2",
    ),
    "removed": ([f"DELETE FROM turnlane.messages WHERE {ITS} AND position = 2"], "Message 3"),
    "cut short": (
        [
            f"DELETE FROM turnlane.messages WHERE {ITS} AND position > 2",
            "UPDATE turnlane.sessions SET last_position = 2 WHERE id = %(session)s",
        ],
        "after message 2",
    ),
    "moved": (
        [
            # Not by changing positions, which the search index may refer to by now.
            "UPDATE turnlane.messages m SET (message, signature) = (SELECT message, signature FROM turnlane.messages"
            f" WHERE {ITS} AND position = 4 - m.position) WHERE {ITS} AND position IN (1, 3)"
        ],
        "Message 1",
    ),
    "inserted": (
        [
            "INSERT INTO turnlane.messages SELECT session_pk, 5, 'm', turn_id, turn_seq, message, signature"
            f" FROM turnlane.messages WHERE {ITS} AND position = 4",
            "UPDATE turnlane.sessions SET last_position = 5 WHERE id = %(session)s",
        ],
        "Message 5",
    ),
    "stripped": (
        [
            f"UPDATE turnlane.messages SET signature = NULL WHERE {ITS}",
            "UPDATE turnlane.sessions SET seal = NULL WHERE id = %(session)s",
        ],
        "Message 1",
    ),
}


class _Scripted(Api):
    def post(self, session, text, **options):
        return super().post(session, text, agent="scripted", **options)


@pytest.fixture
def signed(common_stack, session):
    yield _Scripted(common_stack)
    ok(common_stack.http.delete(path(session)))  # The stack's histories are verified at the end.


@pytest.mark.parametrize("how", TAMPERING)
def test_a_tampered_history_stops_its_session(signed, session, how):
    statements, named = TAMPERING[how]
    signed.chat(session, "one")
    signed.chat(session, "two")
    for statement in statements:
        signed.stack.sql(statement, {"session": session})

    for turn in (signed.run(session, "three"), signed.append(session, "by a person", wait=60)):
        assert (turn["status"], turn["error"]["code"]) == ("failed", "integrity_error")
        assert named in turn["error"]["message"]
    assert error_of(signed.http.post(path(session, "/fork")), 409)["code"] == "integrity_error"


@pytest.mark.slow
def test_verify_names_the_damage_and_only_trust_accepts_it(signed, session):
    signed.chat(session, "one")
    signed.stack.sql(TAMPERING["edited"][0][0], {"session": session})
    for command in ("sign", "verify"):
        done = signed.stack.cli(command, "--session", session)
        assert done.returncode == 1
        assert f'session "{session}": Message 2' in done.stdout
    signed.stack.cli("sign", "--session", session, "--trust", check=True)
    assert signed.chat(session, "two") == "2: two"


def test_forks_removals_and_numbers_that_jsonb_respells_stay_valid(signed, session):
    body = (
        b'{"agent": "scripted", '
        b'"input": [{"role": "user", "content": "one", "z": [1e2, 1e22, -0.0, 1.5e-7, 1.50, 1e23], "a": 1}]}'
    )
    first = ok(signed.http.post(path(session, "/turns?wait=60"), content=body), 200)
    signed.chat(session, "two")
    for row in signed.rows(session)[1::2]:
        ok(signed.http.delete(f"/v1/conversations/{session}/items/{row['id']}"), 200)
    fork = ok(signed.http.post(path(session, "/fork"), json={"turn_id": first["id"]}))

    assert signed.chat(session, "three") == "2: three"
    assert signed.chat(fork["id"], "other") == "1: other"


@pytest.mark.slow
def test_signing_is_turned_on_over_existing_data_and_its_key_rotated(make_stack):
    stack = make_stack(config(), FILES)
    api = Api(stack)

    def restart(keys):
        stack.workers[-1].stop()
        stack.env["TURNLANE_SIGNING_KEYS"] = keys
        stack.start_worker()

    api.chat("s", "unsigned")
    restart("old")
    assert api.chat("s", "signed") == "2: signed"
    restart("new,old")
    assert api.chat("s", "rotating") == "4: rotating"
    assert stack.cli("verify", env={"TURNLANE_SIGNING_KEYS": "new"}).returncode == 1
    stack.cli("sign", check=True)
    assert stack.cli("verify", env={"TURNLANE_SIGNING_KEYS": "new"}).returncode == 0
