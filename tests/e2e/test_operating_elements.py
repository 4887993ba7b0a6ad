"""The commands of `runfleet` on a topic with `for_each`, where one record is many runs."""

import json
from collections import Counter

from harness import rows, until
from publishing import listed
from test_deferred import bind, reconcile
from test_rerun import cancel, column, rerun, signed

# An item may fail until the file `fixed` is there, or wait for the file `all`.
MAIL = (
    'item=$(cat); echo "$RUNFLEET_RUN_ID" >>/shared/starts; case $item in '
    "*flaky*) [ -e /shared/fixed ] || exit 3;; "
    "*slow*) until [ -e /shared/all ]; do sleep 0.02; done;; esac; echo {}"
)


def serve_orders(fleet, **policy):
    """Gives the flags that name the topic and its policy."""
    fleet.unit("mail", MAIL, side_effect=True)
    config = bind(
        fleet, unit="mail", for_each="/items", labels_from={"kind": "/items/kind"}, **policy
    )
    return config, f"--topic={fleet.topic('orders')}"


def order(*kinds):
    return {"items": [{"kind": kind} if isinstance(kind, str) else kind for kind in kinds]}


def send(fleet, run_id, *kinds):
    fleet.send(order(*kinds), topic="orders", options=[f"-Hrunfleet-run-id={run_id}"])


def status(fleet, run_id, *flags):
    return json.loads(fleet.cli("status", run_id, *flags, check=False).stdout)


def test_only_the_elements_that_failed_are_sent_again(fleet):
    flags = serve_orders(fleet)
    fleet.start(flags[0])
    batch = {"a": order("plain", "flaky", "flaky", "flaky"), "b": order("plain", "plain")}
    text = "\n".join(json.dumps({"run_id": key, "input": each}) for key, each in batch.items())
    done = fleet.cli("submit", "--file=-", "--wait", *flags, stdin=text, check=False)
    assert done.returncode == 1, done.stderr
    assert {row["run_id"]: row["status"] for row in rows(done.stdout)} == {
        **dict.fromkeys(["a:0", "b:0", "b:1"], "succeeded"),
        **dict.fromkeys(["a:1", "a:2", "a:3"], "failed"),
    }
    whole = status(fleet, "a", *flags)
    assert (whole["state"], whole["status"]) == ("finished", "failed")
    assert whole["elements"]["by_status"] == {"succeeded": 1, "failed": 3}
    assert [row["run_id"] for row in whole["elements"]["unsuccessful"]] == ["a:1", "a:2", "a:3"]

    (fleet.shared / "fixed").touch()
    assert column(rerun(fleet, "a:1", "--wait"), "status") == {"a:1": "succeeded"}
    key = status(fleet, "a:2", *flags)["operation_key"]
    fleet.cli("receipt", "resolve", key, "--permit", "--resend", *signed(fleet))
    fleet.results(8, topic="charges")
    assert column(rerun(fleet, "a", "--wait"), "status") == {"a:3": "succeeded"}
    assert Counter(fleet.starts()) == {"a:0": 1, "a:1": 2, "a:2": 2, "a:3": 2, "b:0": 1, "b:1": 1}
    assert status(fleet, "a", *flags)["status"] == "succeeded"

    send(fleet, "c", "plain", 7)
    fleet.results(11, topic="charges")
    until(lambda: fleet.read("dead"), "the dead letter")
    [letter] = listed(fleet, "dead", "redrive", "c")
    assert (letter["run_id"], letter["parent"]) == ("c:1", {"run_id": "c", "index": 1, "count": 2})
    fleet.results(12, topic="charges")

    fleet.stop_workers()
    results = Counter(result["run_id"] for result in fleet.results(topic="charges"))
    assert results - Counter(set(results)) == dict.fromkeys(["a:1", "a:2", "a:3", "c:1"], 1)
    summary = reconcile(fleet, flags[0])
    assert (summary["reconciled"], summary["verdicts"]) == (True, 12)
    assert sorted(event["parent"]["index"] for event in fleet.audit("rerun_requested")) == [1, 3]
    replayed = listed(fleet, "audit", "replay", "--run=b", "--event=finished")
    assert sorted(row["run_id"] for row in replayed) == ["b:0", "b:1"]


def test_elements_are_found_and_cancelled_before_and_while_they_run(fleet):
    flags = serve_orders(fleet)
    send(fleet, "a", "plain", "spam", "slow", "slow", "slow")
    send(fleet, "b", "spam", "spam")
    assert status(fleet, "a:4", *flags)["state"] == "queued"
    assert status(fleet, "a:5", *flags)["state"] == "unknown"
    assert set(cancel(fleet, "--label=kind=spam", *flags)) == {"a:1", "b"}

    fleet.start(flags[0], "--slots=4")
    fleet.results(4, topic="charges")
    counts = {"succeeded": 1, "cancelled": 1, "running": 3}
    until(lambda: status(fleet, "a", *flags)["elements"]["by_status"] == counts, "three to run")
    assert status(fleet, "b", *flags)["elements"]["by_status"] == {"cancelled": 2}
    assert set(cancel(fleet, "--unit=mail", "--dry-run", *flags)) == {"a:2", "a:3", "a:4"}

    assert column(cancel(fleet, "a:2", "--wait", *flags), "status") == {"a:2": "cancelled"}
    assert status(fleet, "a", *flags)["state"] == "running"
    ended = cancel(fleet, "a", "--wait", *flags)["a"]
    assert ended["elements"]["by_status"] == {"succeeded": 1, "cancelled": 4}
    assert sorted(fleet.starts()) == ["a:0", "a:2", "a:3", "a:4"]
