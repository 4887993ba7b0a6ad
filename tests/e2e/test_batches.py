"""Units that take many requests in one execution."""

import sqlite3
from contextlib import closing

import pytest
from harness import once, verdict, write_unit

INSERT = """
import sqlite3

def run(batch):
    rows = [(run["run_id"], each["key"], each["n"])
            for each, run in zip(batch["inputs"], batch["runs"])]
    database = sqlite3.connect("/shared/rows.db", timeout=60)
    with database:
        database.executemany("insert into rows values (?, ?, ?)", rows)
    database.close()
    return {"outputs": [{"n": each["n"]} for each in batch["inputs"]]}
"""

# What an input has under "do" decides the fate of its request, or of its whole batch.
OBEY = """
import json, os, sys
batch = json.load(sys.stdin)
orders = [each.get("do") for each in batch["inputs"]]
if os.path.isdir("/shared"):
    with open("/shared/starts", "a") as starts:
        print(*[run["run_id"] for run in batch["runs"]], file=starts)
print("took", len(orders), file=sys.stderr)
if "crash" in orders:
    sys.exit(3)
outputs = [{**each, **run} for each, run in zip(batch["inputs"], batch["runs"])]
errors = {index: "no stock" for index, order in enumerate(orders) if order == "refuse"}
print(json.dumps({"outputs": outputs[:-1] if "forget" in orders else outputs, "errors": errors}))
"""
OBEYING = ["python3", "-I", "-S", "-c", OBEY]


def request(unit, run_id, **given):
    return {"unit": unit, "run_id": str(run_id), "input": given}


@pytest.mark.parametrize("extras", [{}, {"resident": {}}], ids=["fresh", "resident"])
def test_a_backlog_goes_into_sqlite_in_large_batches_and_in_key_order(fleet, extras):
    count = 1000
    with closing(sqlite3.connect(fleet.shared / "rows.db")) as database:
        database.execute("create table rows (run_id primary key, key, n)")
    (fleet.shared / "rows.db").chmod(0o666)
    native = {"onboarding_mode": "native", "callable_ref": "m:run", "run_config": {"command": []}}
    extras = {"batch": {"max": 250}, **extras}
    fleet.unit("insert", ["m"], True, extras, files={"m.py": INSERT}, **native)
    fleet.send(*[(f"k{n % 3}", request("insert", n, key=n % 3, n=n)) for n in range(count)])
    fleet.start()

    results = fleet.results(count)
    assert all(result["output"] == {"n": int(result["run_id"])} for result in results)
    assert all(result["receipt"]["state"] == "completed" for result in results)
    places = {(result["batch"]["id"], result["batch"]["index"]) for result in results}
    assert len(places) == count and max(result["batch"]["size"] for result in results) == 250
    with closing(sqlite3.connect(fleet.shared / "rows.db")) as database:
        for key in range(3):
            rows = database.execute("select n from rows where key = ? order by rowid", [key])
            assert [n for (n,) in rows] == list(range(key, count, 3))

    again = fleet.ask(request("insert", 7, key=1, n=7))
    assert again["receipt"]["replayed"] and again["output"] == {"n": 7}
    fleet.stop_workers()
    fleet.verify()


def test_a_failed_batch_is_halved_unless_it_is_guarded(fleet):
    batch = {"batch": {"max": 8, "wait_ms": 30000}}
    fleet.unit("upsert", OBEYING, True, {"idempotent": True, **batch})
    fleet.unit("charge", OBEYING, True, batch)
    fleet.start()

    def send(unit, names):
        orders = {5: "crash"}
        fleet.send(*[("k", request(unit, name, do=orders.get(i))) for i, name in enumerate(names)])

    send("upsert", "abcdefgh")
    results = fleet.results_by_id(8)
    assert fleet.starts() == ["a b c d e f g h", "a b c d", "e f g h", "e f", "e", "f", "g h"]
    assert [name for name in results if results[name]["status"] != "succeeded"] == ["f"]
    assert (results["f"]["exit_code"], results["f"]["batch"]["size"]) == (3, 1)
    assert {result["attempt"] for result in results.values()} == {1}

    send("charge", "stuvwxyz")
    failed = [fleet.results_by_id(16)[name] for name in "sz"]
    assert fleet.starts()[7:] == ["s t u v w x y z"]
    for result in failed:
        assert (*verdict(result), result["stderr"]) == ("failed", "nonzero_exit", "took 8\n")
        assert result["receipt"]["state"] == "completed"
    assert len(fleet.audit("started")) == 16
    assert {event["batch"]["size"] for event in fleet.audit("finished")} == {1, 2, 4, 8}


def test_once_checks_each_input_and_output_and_keeps_unlike_requests_apart(folder):
    small = {"type": "object", "properties": {"n": {"maximum": 9}}}
    files = {
        "contracts/in.json": {"type": "object", "required": ["n"]},
        "contracts/out.json": small,
    }
    contracts = {"input_contract_ref": "contract://in", "output_contract_ref": "contract://out"}
    extras = {"batch": {"wait_ms": 60000}, "accepts_files": True}
    write_unit(folder / "units", "u", OBEYING, files, extras, side_effect=False, **contracts)
    first, unfit, refused, large, last, limited, with_file, forgotten = once(
        request("u", "first", n=1),
        request("u", "unfit"),
        request("u", "refused", n=2, do="refuse"),
        request("u", "large", n=10),
        request("u", "last", n=3),
        {**request("u", "limited", n=4), "limits": {"timeout_seconds": 7}},
        {**request("u", "with-file", n=5), "files": [{"path": "a", "text": "a"}]},
        {**request("u", "forgotten", n=6, do="forget"), "limits": {"timeout_seconds": 8}},
        flags=[f"--units={folder}/units"],
    )
    assert verdict(unfit) == ("rejected", "input_invalid") and "batch" not in unfit
    assert verdict(refused) == ("failed", "nonzero_exit") and "no stock" in refused["message"]
    assert verdict(large) == ("failed", "output_invalid")
    for result, n in ((first, 1), (last, 3), (limited, 4), (with_file, 5)):
        output = result["output"]
        assert (output["n"], output["run_id"], output["attempt"]) == (n, result["run_id"], 1)
    assert limited["batch"]["size"] == with_file["batch"]["size"] == 1
    assert "0 outputs for 1 inputs" in forgotten["message"]
