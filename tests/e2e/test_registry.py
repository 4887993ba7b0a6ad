"""Publishing and revoking, and what a record on the registry's topic can and cannot change."""

import json
import time

import pytest
from harness import rows, schema, until, verdict, write_files
from publishing import Team, answer, listed, registry_records


@pytest.fixture
def team(fleet):
    return Team(fleet)


def states(fleet, *flags):
    return [(row["version"], row["state"]) for row in listed(fleet, "unit", "list", *flags)]


def test_a_request_right_after_its_publish_finds_the_unit(fleet, team):
    fleet.start(team.trust)
    assert answer(fleet, "greet") == "unit_not_found"
    for version in (1, 2, 3):
        assert team.release("greet", version, version=version)["state"] == "published"
        assert answer(fleet, "greet") == version
    assert answer(fleet, "greet@2") == 2

    for record in registry_records(fleet):
        schema("manifest").validate(record["manifest"])
        assert record["key_id"] == team.key_id


def test_contracts_travel_with_the_unit_and_show_tells_its_side_effect(fleet, team):
    contract = {"type": "object", "required": ["order"]}
    fields = {"files": {"contracts/order.json": contract}, "input_contract_ref": "contract://order"}
    published = team.release("charge", "paid", side_effect=True, **fields)
    team.release("pure", "")
    team.release("online", "", resource_limits={"network_access": True})

    [shown] = listed(fleet, "unit", "show", "charge")
    assert shown["contracts"] == {"input": contract, "output": None}
    assert (shown["digest"], shown["manifest"]["unit_id"]) == (published["digest"], "charge")
    effects = {row["unit_id"]: row["declares_side_effect"] for row in listed(fleet, "unit", "list")}
    assert effects == {"charge": True, "pure": False, "online": None}
    missing = fleet.cli("unit", "show", "charge@2", check=False)
    assert missing.returncode == 1 and "charge@2 is not published" in missing.stderr

    fleet.start(team.trust)
    assert answer(fleet, "charge") == "input_invalid"
    result = fleet.ask({"unit": "charge", "input": {"order": 1}})
    assert (result["output"], result["receipt"]["state"]) == ({"says": "paid"}, "completed")
    assert result["unit"]["files_digest"] == shown["files_digest"]


def test_the_first_publish_wins_and_other_content_is_refused(fleet, team):
    colleague = Team(fleet, "colleague")
    team.release("greet", "first")
    assert team.release("greet", "first")["state"] == "unchanged"
    for changed in ({"says": "second"}, {"says": "first", "timeout_seconds": 9}):
        refused = team.publish(team.write("greet", **changed), check=False)
        assert refused.returncode == 1 and "with other content; raise `version`" in refused.stderr
    rival = colleague.write("greet", "second")
    refused = colleague.publish(rival, team.trust, colleague.trust, check=False)
    assert refused.returncode == 1 and "with other content" in refused.stderr
    assert len(registry_records(fleet)) == 1

    # Without --trust the command cannot tell a colleague's record from a stranger's.
    assert "has published other content as greet@1" in colleague.publish(rival).stderr
    assert states(fleet) == [(1, "active"), (1, "contested")]
    for name in ("greet", "greet@1"):
        assert listed(fleet, "unit", "show", name)[0]["signer"] == team.key_id
    assert states(fleet, team.trust, colleague.trust) == [(1, "active")]
    fleet.start(team.trust, colleague.trust)
    assert answer(fleet, "greet") == "first"


def test_caches_are_no_content_and_a_refusal_says_what_differs(fleet, team):
    team.release("greet", "first")
    assert team.release("greet", "first", files={"__pycache__/a.pyc": ""})["state"] == "unchanged"
    changed = team.write("greet", "second", files={"notes": ""}, extras={"disk_mb": 9})
    difference = "`metadata` has changed, answer.json has changed, notes is new"
    assert difference in team.publish(changed, check=False).stderr


def test_a_key_that_is_not_trusted_writes_nothing(fleet, team):
    stranger = Team(fleet, "stranger")
    team.release("greet", "good")
    for refused in (
        stranger.revoke("greet@1", team.trust, check=False),
        stranger.publish(stranger.write("other", ""), team.trust, check=False),
    ):
        assert refused.returncode == 2 and "not among those of --trust" in refused.stderr
    assert len(registry_records(fleet)) == 1


def test_revoking_is_the_rollback_and_is_final(fleet, team):
    fleet.start(team.trust)
    team.release("greet", "good")
    team.release("greet", "bad", version=2)
    assert answer(fleet, "greet") == "bad"

    team.revoke("greet@2", "--reason=it is rude")
    assert [answer(fleet, name) for name in ("greet", "greet@2")] == ["good", "unit_revoked"]
    assert states(fleet) == [(1, "active"), (2, "revoked")]
    assert listed(fleet, "unit", "show", "greet")[0]["version"] == 1
    assert listed(fleet, "unit", "show", "greet@2")[0]["reason"] == "it is rude"
    refused = team.publish(team.folder / "greet-2", check=False)
    assert refused.returncode == 1 and "is revoked, and that is final" in refused.stderr

    assert team.revoke("greet", check=False).returncode == 2
    assert "is not published" in team.revoke("greet@3", check=False).stderr
    team.revoke("greet@2")
    team.revoke("greet@1")
    assert answer(fleet, "greet") == "unit_revoked"
    assert [each["action"] for each in registry_records(fleet)] == 2 * ["publish"] + 2 * ["revoke"]


def test_forged_untrusted_and_replayed_records_change_nothing(fleet, team):
    stranger = Team(fleet, "stranger")
    stranger.release("greet", "squatted")
    stranger.release("greet", "higher", version=7)
    team.release("greet", "good")
    team.release("greet", "bad", version=2)
    team.revoke("greet@2")
    _, _, first, second, revocation = fleet.read("units")
    early = fleet.start(team.trust)
    assert answer(fleet, "greet") == "good"

    assert "another key has published greet@2" in stranger.revoke("greet@2").stderr
    stranger.revoke("greet@1")
    disguised = fleet.read("units")[-1].replace(stranger.key_id, team.key_id)
    elsewhere = f"--fleet={fleet.name}-other"
    fleet.cli("topics", "create", "--partitions=1", elsewhere)
    team.release("greet", "elsewhere", elsewhere, version=8)
    forgeries = (
        revocation.replace('"version":2', '"version":1'),
        second.replace('"version":2', '"version":3'),
        revocation.replace('"version":2', '"version":1').partition(',"signature"')[0] + "}",
        disguised,
        *fleet.read(f"{fleet.name}-other.units"),
        "not JSON",
    )
    fleet.send(*forgeries, revocation, second, first, topic="units")

    expected = {"greet": "good", "greet@1": "good", "greet@2": "unit_revoked"}
    assert {name: answer(fleet, name) for name in expected} == expected
    assert early.log().count("it has no valid signature") == 4
    assert f"it was not signed for the fleet {fleet.name}" in early.log()
    early.stop()
    fleet.start(team.trust)
    assert {name: answer(fleet, name) for name in expected} == expected
    assert states(fleet, team.trust) == [(1, "active"), (2, "revoked")]


def test_keys_rotate(fleet, team):
    successor = Team(fleet, "successor")
    team.release("kept", "old key")
    team.release("left", "old key")
    successor.release("new", "new key")
    both = fleet.start(team.trust, successor.trust)
    assert [answer(fleet, name) for name in ("left", "new")] == ["old key", "new key"]

    again = successor.publish(team.folder / "kept-1", team.trust, successor.trust)
    assert json.loads(again.stdout)["state"] == "published"
    successor.revoke("left@1", team.trust, successor.trust)
    assert answer(fleet, "left") == "unit_revoked"
    both.stop()
    fleet.start(successor.trust)
    assert [answer(fleet, name) for name in ("kept", "left")] == ["old key", "unit_revoked"]


def test_publishing_again_restores_a_lost_or_damaged_blob(fleet, team):
    fleet.start(team.trust)
    damages = {
        "lost": ("DEL",),
        "changed": ("HSET", "0", "runfleet-tree-1\nf 11 2\nanswer.json{}"),
        "cut": ("HDEL", "1"),
        "overwritten": ("SET", "text"),
    }
    for name, (command, *arguments) in damages.items():
        team.release(name, name, files={"large": "x" * 1_200_000})
        digest = registry_records(fleet)[-1]["files_digest"]
        fleet.stack.redis(command, f"{fleet.name}:blob:{digest}", *arguments)
        result = fleet.ask({"unit": name})
        assert verdict(result) == ("rejected", "files_unavailable")
        assert "publish the unit again" in result["message"]

        assert json.loads(team.publish(team.folder / f"{name}-1").stdout)["state"] == "unchanged"
        assert answer(fleet, name) == name


def test_a_run_waits_for_its_files_while_redis_is_away(fleet, team):
    team.release("greet", "at last")
    worker = fleet.start(team.trust)
    with fleet.stack.without("redis"):
        fleet.send({"unit": "greet", "run_id": "r"})
        worker.await_log("Runs of greet wait for its files")
    assert fleet.result("r")["output"] == {"says": "at last"}


def test_the_operators_folder_comes_before_the_registry(fleet, team):
    fleet.unit("greet", """echo '{"says": "local"}'""")
    team.release("greet", "published")
    write_files(fleet.units, {"hello/notes": "no unit"})
    team.release("hello", "published")
    worker = fleet.start(team.trust)
    assert [answer(fleet, name) for name in ("greet", "hello")] == ["local", "published"]
    assert "greet@1 is ignored, as --units has that version" in worker.log()
    team.revoke("greet@1")
    assert answer(fleet, "greet") == "unit_revoked"


def test_nothing_is_published_of_a_broken_unit_or_one_that_holds_a_key(fleet, team):
    broken = team.publish(team.write("a", "", input_contract_ref="contract://gone"), check=False)
    assert broken.returncode == 1
    assert [problem["path"] for problem in rows(broken.stdout)] == ["/input_contract_ref"]
    for key in (team.key, Team(fleet, "other").key):
        leaky = team.publish(team.write("b", "", files={"k/copy": key.read_text()}), check=False)
        assert leaky.returncode == 2 and "k/copy holds a private key" in leaky.stderr
    assert fleet.read("units") == []
    assert fleet.stack.redis("KEYS", f"{fleet.name}:*") == ""


def test_a_version_that_is_revoked_while_its_request_waits_does_not_run(fleet):
    team = Team(fleet)
    team.release("late", "before", side_effect=True)
    team.release("late", "hello", side_effect=True, version=2)
    worker = fleet.start(team.trust)
    assert answer(fleet, "late") == "hello"
    epoch = fleet.stack.redis("GETDEL", f"{fleet.name}:epoch")
    fleet.send({"unit": "late@2", "run_id": "r"}, {"unit": "late", "run_id": "any"})
    worker.await_log("Guarded runs wait")
    team.revoke("late@2")
    time.sleep(1)  # For so long a worker goes by what it last read.
    fleet.stack.redis("SET", f"{fleet.name}:epoch", epoch)
    assert fleet.result("r")["reason"] == "unit_revoked"
    assert fleet.result("any")["output"] == {"says": "before"}


@pytest.mark.parametrize("denied", [None, "hset", "pexpire"])
def test_a_version_that_is_revoked_between_claim_and_start_does_not_run(fleet, team, denied):
    team.release("late", "before", side_effect=True)
    team.release("late", "hello", side_effect=True, version=2)
    redis = fleet.stack.redis
    worker = fleet.start(team.trust, fleet.redis_user())

    def limit_trail(size):
        fleet.stack.admin("set", fleet.topic("audit"), "max.message.bytes", size)

    # That holds these runs once they have their claims, and lets the revocation's record through.
    limit_trail("2500")
    bulk = {"labels": {f"label{n}": "x" * 200 for n in range(15)}}
    fleet.send({"unit": "late@2", "run_id": "r", **bulk}, {"unit": "late", "run_id": "any", **bulk})
    until(lambda: len(redis("KEYS", f"{fleet.name}:receipt:*").split()) == 2, "the claims")
    if denied:
        fleet.redis_user(f"-{denied}")
        limit_trail("1000000")
        worker.await_log("cannot use the receipt")
    team.revoke("late@2")
    time.sleep(1)  # For so long a worker goes by what it last read.
    fleet.redis_user()
    limit_trail("1000000")

    assert fleet.result("r")["reason"] == "unit_revoked"
    earlier = fleet.result("any")
    assert (earlier["output"], earlier["attempt"]) == ({"says": "before"}, 1)
    assert len(redis("KEYS", f"{fleet.name}:receipt:*").split()) == 1
