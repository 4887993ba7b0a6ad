"""`runfleet top`: one snapshot in a pipe, and a live screen on a terminal."""

import json
import os
import signal

import pytest
from harness import BIN, Fleet, checked, dead_address, descendants, until
from screens import Screen

TRUE = {"exec": {"argv": ["true"]}}


def snapshot(fleet, *flags):
    return checked("top", fleet.cli("top", *flags).stdout)


def await_snapshot(fleet, condition):
    return until(lambda: condition(now := snapshot(fleet)) and now, "a snapshot")


def test_lag_shows_without_a_worker(stack, folder):
    fleet = Fleet(stack, folder, partitions=2)
    fleet.send(TRUE, TRUE)
    fleet.send(TRUE, partition=1)
    now = snapshot(fleet)
    assert (now["lag"], now["workers"], now["slots"]) == (3, [], 0)

    old, new = fleet.topic("old"), fleet.topic("new")
    bound = {"tenant": "shop", "unit": "charge"}
    topics = {old: {**bound, "start": "earliest"}, new: {**bound, "start": "latest"}}
    flag = f"--topics={json.dumps(topics)}"
    fleet.cli("topics", "create", "--partitions=2", flag)
    fleet.send({}, topic=old)
    fleet.send({}, topic=new)
    lags = {row["topic"]: row["lag"] for row in snapshot(fleet, flag)["topics"]}
    assert lags == {fleet.topic("requests"): 3, old: 1, new: 0}


def test_it_follows_a_fleet(fleet, folder):
    fleet.gated_unit("gated")
    worker = fleet.start("--allow=exec", "--slots=2")
    nasty = "\u009b2J\x7f漢字-" + "x" * 100
    fleet.send({**TRUE, "run_id": "fine"}, {"exec": {"argv": ["false"]}, "run_id": "first"})
    fleet.results(2)
    fleet.send({"unit": nasty, "run_id": "second"})
    fleet.results(3)
    fleet.send(*[{"unit": "gated"}] * 3)
    now = await_snapshot(
        fleet, lambda now: (now["slots"], now["slots_free"], now["lag"]) == (2, 0, 3)
    )
    (row,) = now["workers"]
    assert (row["worker"], row["waiting"], row["lag"], row["trouble"]) == (worker.name, 1, 3, None)
    assert row["runs"] == {"succeeded": 1, "failed": 1, "rejected": 1}
    assert [failure["run_id"] for failure in now["failures"]] == ["second", "first"]
    checked(
        "pulse", fleet.stack.redis("GET", fleet.stack.redis("ZRANGE", f"{fleet.name}:pulse", 0, 0))
    )

    with Screen(folder, [BIN / "runfleet", "top"], fleet.env, columns=120) as screen:
        text = screen.await_text("Workers 1   Busy 2/2")
        assert "nonzero_exit" in text and "TENANT" in text and not screen.is_restored()
        assert "2J" in text and "漢字" in text and "\u009b" not in text
        screen.tmux("resize-window", "-x", 44, "-y", 20)
        until(lambda: "TENANT" not in (text := screen.text()) and "first" in text, "a new layout")
        assert "nonzero_exit" in screen.await_text("worker-0")
        fleet.open_gate()
        screen.await_text("Lag 0")
        screen.tmux("send-keys", "q")
        assert "Workers" not in screen.await_text("modes kept, exit 0")
        assert screen.is_restored()

    worker.stop()
    assert snapshot(fleet)["workers"] == []


@pytest.mark.parametrize("ending", ["C-c", signal.SIGTERM])
def test_it_ends_at_once_while_kafka_is_silent(fleet, folder, ending):
    with dead_address(silent=True) as kafka, dead_address() as redis:
        command = [BIN / "runfleet", "top", f"--brokers={kafka}", f"--redis-url=redis://{redis}"]
        with Screen(folder, command, fleet.env) as screen:
            assert "Lag ?" in screen.await_text(redis)
            if ending == "C-c":
                screen.tmux("send-keys", ending)
            else:
                (top,) = descendants(int(screen.tmux("display", "-p", "#{pane_pid}")))
                os.kill(top, ending)
            until(lambda: "modes kept, exit 0" in screen.text(), "its end", seconds=4)
            assert screen.is_restored()


def test_without_redis_the_lag_is_still_told(fleet):
    fleet.send(TRUE)
    with dead_address() as redis:
        done = fleet.cli("top", f"--redis-url=redis://{redis}", check=False)
    now = checked("top", done.stdout)
    assert (done.returncode, now["lag"], now["workers"]) == (3, 1, None)
    assert redis in now["problems"][0] and redis in done.stderr
