"""`receipt resolve --output` is held against the contract of the unit that ran."""

import json

from harness import verdict, write_unit
from publishing import Team, listed


def write_charge(units, version, field, name="charge"):
    """It fails, so its receipt can be resolved."""
    contract = {"type": "object", "required": [field], "properties": {field: {"type": "string"}}}
    fields = {"version": version, "side_effect": True, "output_contract_ref": "contract://paid"}
    return write_unit(units, name, "exit 3", {"contracts/paid.json": contract}, **fields)


def test_an_output_must_fit_the_contract_of_the_version_that_ran(fleet):
    def resolve(key, *flags, unit="charge"):
        named = (f"--unit={unit}", f"--idempotency-key={key}", f"--audit-key={fleet.key}")
        words = ("receipt", "resolve", *named, "--outcome=succeeded", "--reason=x")
        return fleet.cli(*words, *flags, check=False)

    def assert_refused(cause, *words, **options):
        done = resolve(*words, **options)
        assert done.returncode == 2 and cause in done.stderr, done.stderr

    team = Team(fleet)
    write_charge(fleet.units, 1, "id")
    write_charge(fleet.units, 2, "number")
    team.publish(write_charge(team.folder, 1, "id", "published"))
    fleet.start(team.trust)
    units = {"stored": "charge@1", "lost": "charge@1", "old": "charge@1", "far": "published"}
    results = {key: fleet.ask({"unit": units[key], "idempotency_key": key}) for key in units}
    assert {verdict(each) for each in results.values()} == {("failed", "nonzero_exit")}
    good, bad, folder = '--output={"id": "7"}', '--output={"id": 7}', f"--units={fleet.units}"

    assert_refused("/id", "stored", bad)
    assert_refused("id", "stored", '--output={"number": "7"}', unit="charge@2")
    assert_refused("id", "stored")
    assert fleet.audit("receipt_resolved") == []
    assert resolve("stored", good).returncode == 0
    assert fleet.ask({"unit": "charge", "idempotency_key": "stored"})["output"] == {"id": "7"}

    fleet.stop_workers()
    fleet.stack.redis("DEL", *fleet.stack.redis("KEYS", f"{fleet.name}:contract:*").split())
    assert_refused("give --units", "lost", good)
    assert_refused("/id", "lost", bad, folder)
    assert resolve("lost", good, folder).returncode == 0
    assert_refused("/id", "far", bad, unit="published")
    assert resolve("far", good, unit="published").returncode == 0

    # An ambiguous receipt of the first release does not say which version ran.
    key = f"{fleet.name}:receipt:{results['old']['receipt']['operation_key']}"
    about = json.loads(fleet.stack.redis("HGET", key, "about"))
    del about["unit"]
    fleet.stack.redis("HSET", key, "state", "ambiguous", "about", json.dumps(about))
    fleet.stack.redis("HDEL", key, "result")
    assert_refused("ID@VERSION", "old", good, folder)
    assert_refused("/id", "old", bad, folder, unit="charge@1")
    assert resolve("old", good, folder, unit="charge@1").returncode == 0
    assert [row["status"] for row in listed(fleet, "receipt", "list")] == ["succeeded"] * 4
