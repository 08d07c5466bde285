from turnlane.core.ids import Owner
from turnlane.features.memory import stored
from turnlane.features.sessions.erasing import erase_scope, erase_session


def test_a_removal_is_kept_only_while_its_scope_may_run_an_older_turn(queue):
    owners = {name: Owner("default", name) for name in ("recent", "old", "old and busy", "empty", "erased")}
    for name, owner in owners.items():
        queue.submit(name, owner=owner)
        if name != "old and busy":
            queue.complete(queue.claim(name))
        stored.put_entry(queue, owner, "phone", "1")
        stored.delete_entry(queue, owner, "phone")
    queue.sql("UPDATE turnlane.memory_removals SET as_of = now() - interval '31 days' WHERE scope ~ 'old'")

    def kept():
        return {scope for (scope,) in queue.sql("SELECT scope FROM turnlane.memory_removals")}

    erase_scope(queue, owners["erased"])
    erase_session(queue, owners["empty"].session("empty"))
    assert kept() == owners.keys() - {"erased"}
    stored.forget_removals(queue)
    assert kept() == {"recent", "old and busy"}
