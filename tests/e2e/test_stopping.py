"""Workers that get a signal while runs are under way."""

import os
import signal
from pathlib import Path

import pytest
from harness import PATIENCE, descendants, until, verdict

SUCCEEDED = ("succeeded", None)


def gate(run_id, unit="charge"):
    return {"unit": unit, "run_id": run_id}


@pytest.fixture(autouse=True)
def units(fleet):
    fleet.gated_unit("charge", side_effect=True)
    fleet.gated_unit("gate")
    fleet.unit("echo", ["cat"])


def depart(worker):
    worker.process.terminate()
    worker.await_log("gave up")


def test_stopping_workers_hand_over_at_once_and_each_run_has_one_result_in_key_order(fleet):
    first = fleet.start("--lease-seconds=2")
    fleet.send(("k", gate("a")), ("k", gate("behind")), ("u", gate("free", "gate")))
    fleet.await_starts(2)
    second = fleet.start(wait=False)
    second.await_log("serves")
    depart(first)

    fleet.send(gate("meanwhile", "echo"), gate("b"))
    assert fleet.result("meanwhile")["worker"] == "worker-1"
    until(lambda: "b" in fleet.starts(), "the second worker's run")
    depart(second)
    third = fleet.start()
    fleet.send(gate("later", "echo"))
    fleet.result("later")
    assert "behind" not in fleet.starts()

    fleet.open_gate()
    assert first.process.wait(PATIENCE) == second.process.wait(PATIENCE) == 0
    fleet.result("behind")
    third.stop()
    results = fleet.results()
    order = [line.split()[1] for line in sorted(fleet.read("results", "%T %k\x1e"))]
    assert sorted(order) == ["a", "b", "behind", "free", "later", "meanwhile"]
    assert order.index("a") < order.index("behind")
    assert {verdict(result) for result in results} == {SUCCEEDED}
    assert fleet.starts().count("a") == fleet.starts().count("b") == 1
    assert fleet.stack.admin("committed", fleet.topic("requests"), fleet.name) == "6"
    assert fleet.verify()["verified"]


def test_sighup_to_every_process_of_a_worker_ends_nothing_and_runs_can_still_get_it(fleet):
    fleet.unit("signals", "grep -E '^Sig(Blk|Ign)' /proc/self/status >/shared/signals; echo {}")
    worker = fleet.start()
    fleet.send(gate("a"))
    fleet.await_starts(1)
    for pid in (worker.process.pid, *descendants(worker.process.pid)):
        try:
            if Path(f"/proc/{pid}/comm").read_text().startswith("runfleet"):
                os.kill(pid, signal.SIGHUP)
        except (FileNotFoundError, ProcessLookupError):
            continue  # One of the run's `sleep`s.

    fleet.send(gate("s", "signals"))
    fleet.result("s")
    fleet.open_gate()
    assert verdict(fleet.result("a")) == SUCCEEDED
    assert (fleet.shared / "signals").read_text().split()[1::2] == ["0" * 16] * 2
    assert "draining" not in worker.log()
