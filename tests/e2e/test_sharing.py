"""Tenants share a worker's slots, topics reserve some, and runs fit its memory."""

import collections
import json

import pytest
from harness import BIN, once, rows, run, until, verdict, write_unit
from publishing import listed, write_project
from test_holds import await_hold, bind, order
from test_monitoring import Watched
from test_policy import refusal


def add_tenants(fleet, partitions, **policies):
    """Each tenant gets a topic of its name. Gives the flag."""
    topics = {}
    for name, policy in policies.items():
        topics[fleet.topic(name)] = {
            "tenant": name,
            "results_topic": fleet.topic("results"),
            "mounts": [f"{fleet.shared}:rw"],
            **policy,
        }
        flag = f"--topics={json.dumps(topics)}"
        fleet.cli("topics", "create", f"--partitions={partitions[name]}", flag)
    return flag


def requests(prefix, count, **fields):
    return [{"unit": "gated", "run_id": f"{prefix}-{n}", **fields} for n in range(count)]


def test_tenants_share_by_weight_and_not_by_partitions(fleet):
    """Gates keep every run going, so only the runs' numbers count, and not the machine's speed."""
    fleet.gated_unit("gated")
    flag = add_tenants(fleet, {"heavy": 1, "wide": 6}, heavy={"weight": 3}, wide={})
    watched = Watched(fleet, flag, "--slots=8", "--memory-mb=4096")
    fleet.send(*requests("first", 8))
    fleet.await_starts(8)
    fleet.send(*requests("heavy", 12), topic="heavy")
    for partition in range(6):
        fleet.send(*requests(f"wide-{partition}", 2), topic="wide", partition=partition)
    watched.await_metric("waiting_requests", 24)

    for n in range(8):
        fleet.open_gate(f"first-{n}")
    shares = collections.Counter(each.split("-")[0] for each in fleet.await_starts(16)[8:])
    assert shares["heavy"] > shares["wide"] > 0
    fleet.open_gate()
    assert {each["status"] for each in fleet.results(32)} == {"succeeded"}


def most_at_once(results, amount):
    """The highest sum of `amount` over the runs that one worker had at one moment."""
    return max(
        sum(
            amount(other)
            for other in results
            if other["worker"] == each["worker"]
            and other["started_at"] <= each["started_at"] < other["finished_at"]
        )
        for each in results
    )


def test_three_workers_keep_reserved_slots_and_their_budgets_when_one_is_killed(fleet):
    fleet.gated_unit("gated")
    fleet.unit("quick", ["cat"])
    flag = add_tenants(fleet, {"bulk": 3, "urgent": 3}, bulk={}, urgent={"reserved_slots": 1})
    workers = [fleet.start(flag, "--slots=4", "--memory-mb=1600") for _ in range(3)]

    def answer_urgent_requests(prefix):
        for partition in range(3):
            request = {"unit": "quick", "run_id": f"{prefix}-{partition}"}
            fleet.send(request, topic="urgent", partition=partition)
        for partition in range(3):
            assert fleet.result(f"{prefix}-{partition}")["status"] == "succeeded"

    def runner():
        [status] = listed(fleet, "status", "usual-0-0", flag, f"--topic={fleet.topic('bulk')}")
        return status["state"] == "running" and status["worker"]

    def bulk_results():
        results = [each for each in fleet.results_by_id().values() if each["tenant"] == "bulk"]
        return len(results) == 15 and results

    for partition in range(3):
        small = requests(f"small-{partition}", 2, limits={"memory_mb": 32})
        fleet.send(*requests(f"usual-{partition}", 3), *small, topic="bulk", partition=partition)
    name = until(runner, "a worker to run the bulk")
    answer_urgent_requests("before")
    next(each for each in workers if each.name == name).kill()
    answer_urgent_requests("after")

    fleet.open_gate()
    results = until(bulk_results, "the results of the bulk")
    assert {each["status"] for each in results} == {"succeeded"}
    assert most_at_once(results, lambda _: 1) <= 3
    # The reserved slot keeps 512 MB.
    assert most_at_once(results, lambda each: each["sandbox"]["limits"]["memory_mb"]) <= 1600 - 512


def test_a_large_run_waits_for_memory_visibly_and_is_not_starved(fleet):
    fleet.gated_unit("gated")
    worker = fleet.start("--slots=4", "--memory-mb=300")
    assert "with 4 slots and 300 MB of memory" in worker.log()
    small = requests("small", 3, limits={"memory_mb": 100})
    fleet.send(small[0], *requests("large", 1, limits={"memory_mb": 300}), small[1])
    assert sorted(fleet.await_starts(2)) == ["small-0", "small-1"]
    until(lambda: listed(fleet, "status", "large-0")[0]["waits_for"] == "memory", "the wait")

    fleet.open_gate("small-0")
    fleet.result("small-0")
    fleet.send(small[2])
    until(lambda: listed(fleet, "status", "small-2")[0]["waits_for"] == "memory", "the next wait")
    fleet.open_gate()
    assert fleet.await_starts(4)[2:] == ["large-0", "small-2"]


def test_a_run_or_a_build_that_can_never_fit_is_rejected_and_the_defaults_shrink(folder):
    write_unit(folder, "large", ["cat"], resource_limits={"memory_mb": 201})
    write_project(folder, "usual", "echo built >product")
    write_project(folder, "other", "echo built too >product")
    write_project(folder, "greedy", "true", extras={"build_limits": {"memory_mb": 201}})
    large, usual, other, greedy = once(
        *({"unit": name} for name in ("large", "usual", "other", "greedy")),
        flags=[f"--units={folder}", "--memory-mb=200", "--slots=8"],
    )
    for result, subject in ((large, "run"), (greedy, "build")):
        assert verdict(result) == ("rejected", "exceeds_memory_budget")
        assert f"the {subject}'s memory_mb is 201, and the worker has 200 MB" in result["message"]
    assert (usual["stdout"], other["stdout"]) == ("built\n", "built too\n")
    assert usual["sandbox"]["limits"]["memory_mb"] == 200


def test_a_unit_that_can_never_fit_holds_its_bound_topic(fleet):
    write_unit(fleet.units, "charge", ["cat"], resource_limits={"memory_mb": 600})
    config = bind(fleet)
    small = fleet.start(config, "--memory-mb=512")
    order(fleet, 1)
    await_hold(fleet, "exceeds_memory_budget")
    small.stop()
    fleet.start(config, "--memory-mb=600")
    assert [verdict(each) for each in fleet.results(1)] == [("succeeded", None)]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"weight": 0}, "the policy of t: weight is 0; give a number from 0.001 to 1000"),
        ({"reserved_slots": -1}, "the policy of t: reserved_slots is -1; give a number from 0"),
    ],
)
def test_a_share_out_of_range_is_refused_with_its_place(policy, message):
    assert message in refusal("--topics", json.dumps({"t": policy}))


def test_reservations_must_leave_a_slot_and_the_doctor_tells_the_budget(fleet):
    flags = [f"--topics={json.dumps({'t': {'reserved_slots': 2}})}", "--memory-mb=1000"]
    worker = fleet.start(*flags, "--slots=2", wait=False)
    assert worker.process.wait() == 2
    assert (
        f"leaves none for {fleet.topic('requests')}; lower the reserved_slots of t" in worker.log()
    )

    def capacity(slots):
        argv = [BIN / "runfleet-worker", "doctor", "--json", f"--slots={slots}", *flags]
        findings = rows(run(*argv, env=fleet.env, check=False).stdout)
        return next(each for each in findings if each["check"] == "capacity")

    assert capacity(2)["status"] == "failed"
    assert capacity(4)["message"] == (
        "runs and builds share 1000 MB of memory, "
        "so all 4 slots fill only if runs state a memory_mb of 250 or less"
    )
    # `once` reads one topic, and so has no use for reservations.
    result = once({"exec": {"argv": ["true"]}}, flags=[*flags, "--allow=exec", "--slots=1"])
    assert result["status"] == "succeeded"
