"""Partitions that move, and workers that die, while runs are under way."""

from harness import rows, until, verdict


def gate(run_id, unit="gate"):
    return {"unit": unit, "run_id": run_id}


def echoes(count):
    return [{"unit": "echo", "run_id": f"e{n}"} for n in range(count)]


def notes(fleet):
    return fleet.stack.redis("HGET", f"{fleet.name}:legacy:{fleet.topic('requests')}:0", "notes")


def test_a_run_far_past_the_poll_interval_runs_once_without_a_rebalance(fleet):
    fleet.unit("long", "echo x >>/shared/starts; sleep 7; echo {}")
    worker = fleet.start("-Xsession.timeout.ms=1200", "-Xmax.poll.interval.ms=1200", "--window=2")
    fleet.send(gate("r", "long"))

    assert fleet.result("r")["status"] == "succeeded"
    assert fleet.starts() == ["x"]
    assert worker.log().count("partitions") == 1


def test_scaling_out_lets_runs_finish_where_they_are(fleet):
    fleet.partitions = 2
    fleet.gated_unit("gate")
    fleet.gated_unit("charge", side_effect=True)
    fleet.unit("echo", ["cat"])
    fleet.start()
    for n in range(2):
        behind = ("k", gate(f"behind{n}", "echo"))
        fleet.send(("k", gate(f"u{n}")), gate(f"g{n}", "charge"), behind, partition=n)
    fleet.await_starts(4)
    fleet.start()

    for n in range(2):
        fleet.send(("other", gate(f"other{n}", "echo")), partition=n)
    early = fleet.results_by_id(2)
    assert {run_id: each["worker"] for run_id, each in early.items()} in (
        {"other0": "worker-0", "other1": "worker-1"},
        {"other0": "worker-1", "other1": "worker-0"},
    )
    fleet.open_gate()
    results = fleet.results_by_id(8)
    for n in range(2):
        assert results[f"u{n}"]["worker"] == results[f"g{n}"]["worker"] == "worker-0"
        assert not results[f"g{n}"]["receipt"]["replayed"]
        assert results[f"behind{n}"]["worker"] == early[f"other{n}"]["worker"]
        assert results[f"behind{n}"]["started_at"] >= results[f"u{n}"]["finished_at"]
    fleet.close()
    assert len(fleet.results()) == 8
    assert len(fleet.starts()) == 4


def test_the_runs_of_a_killed_keeper_start_again_on_the_partitions_owners(fleet):
    fleet.partitions = 3
    fleet.gated_unit("gate")
    flags = ("--lease-seconds=3", "-Xsession.timeout.ms=3000", "-Xheartbeat.interval.ms=200")
    keeper = fleet.start(*flags)
    for n in range(3):
        fleet.send(("k", gate(f"first{n}")), ("k", gate(f"second{n}")), partition=n)
    fleet.await_starts(3)
    for _ in range(2):
        fleet.start(*flags)
    keeper.kill()

    assert sorted(fleet.await_starts(6)) == sorted(2 * ["first0", "first1", "first2"])
    fleet.open_gate()
    results = fleet.results_by_id(6)
    for n in range(3):
        assert results[f"second{n}"]["started_at"] >= results[f"first{n}"]["finished_at"]
    assert len(fleet.starts()) == 9


def test_notes_do_not_hold_for_a_topic_that_was_made_anew(fleet):
    fleet.gated_unit("gate")
    fleet.unit("echo", ["cat"])
    worker = fleet.start("--drain-seconds=0")
    fleet.send(gate("slow"), *echoes(3))
    fleet.results(3)
    worker.stop()
    old_notes = notes(fleet)
    assert old_notes

    # The same bytes at the same offsets, and the group has committed the same offset again.
    fleet.stack.admin("recreate", fleet.topic("requests"))
    fleet.stack.admin("commit", fleet.topic("requests"), fleet.name, "0")
    fleet.send(gate("slow"), *echoes(3))
    fleet.open_gate()
    fleet.start()
    assert len(fleet.results(7)) == 7


def test_a_topic_that_is_made_anew_under_a_worker_loses_nothing(fleet):
    fleet.unit("echo", ["cat"])
    fleet.start("-Xtopic.metadata.refresh.interval.ms=500")
    fleet.send(*echoes(10))
    fleet.results(10)
    fleet.stack.admin("recreate", fleet.topic("requests"))
    fleet.send(gate("new", "echo"))
    assert fleet.result("new")["source"]["offset"] == 0


def test_a_worker_ends_when_told_to_after_topics_were_deleted_under_it(fleet):
    fleet.unit("echo", ["cat"])
    worker = fleet.start("-Xtopic.metadata.refresh.interval.ms=200")
    fleet.send(*echoes(3))
    fleet.results(3)
    for topic in ("control", "results", "requests"):
        fleet.stack.delete_topic(fleet.topic(topic))
    worker.await_log("lost 1 partitions")
    worker.stop()
    assert fleet.audit("worker_stopped")


def test_resetting_the_offsets_runs_everything_again(fleet):
    fleet.gated_unit("gate")
    fleet.unit("echo", ["cat"])
    worker = fleet.start("--drain-seconds=0")
    fleet.send(gate("first", "echo"), gate("slow"), *echoes(3))
    fleet.results(4)
    worker.stop()
    fleet.stack.admin("commit", fleet.topic("requests"), fleet.name, "0")
    fleet.start()
    assert len(fleet.results(8)) == 8


def test_a_request_that_keeps_killing_workers_is_buried_alone_and_can_be_redriven(fleet):
    fleet.gated_unit("gate")
    fleet.unit("nap", 'echo "$RUNFLEET_RUN_ID" >>/shared/naps; sleep 1; echo {}')
    flags = ("-Xsession.timeout.ms=1000", "-Xheartbeat.interval.ms=100")
    poison = '{ "unit": "gate" }'
    fleet.send(gate("before", "nap"), ("k", poison), gate("after", "nap"), options=["-Htrace=abc"])
    for deaths in range(4):
        worker = fleet.start(*flags)
        run_id = fleet.await_starts(deaths + 1)[0]
        worker.kill()
    fleet.start(*flags)

    assert verdict(fleet.result(run_id)) == ("failed", "too_many_crashes")
    assert fleet.result("before")["status"] == fleet.result("after")["status"] == "succeeded"
    assert len(fleet.starts()) == 4
    [letter] = rows(fleet.cli("dead", "list").stdout)
    assert (letter["run_id"], letter["reason"]) == (run_id, "too_many_crashes")
    assert letter["redriven_at"] is None

    fleet.open_gate()
    fleet.cli("dead", "redrive", run_id, f"--audit-key={fleet.key}")
    until(lambda: fleet.result(run_id)["status"] == "succeeded", "the redriven run")
    again = fleet.read("deferred", "%k|%s|%h\x1e")[0]
    assert again.startswith(f"k|{poison}|trace=abc,runfleet-run-id={run_id},runfleet-redrive=")
    [redriven] = fleet.audit("redriven")
    assert redriven["letter"] in [each.get("redriven_from") for each in fleet.audit("finished")]
    assert fleet.verify()["verified"]


def test_a_dead_letter_is_redriven_once_unless_it_is_named_by_offset(fleet):
    fleet.start()
    fleet.send("not json \udcff", {"run_id": "typo", "uint": "x"})
    fleet.results(2)
    assert len(rows(fleet.cli("dead", "redrive", "typo").stdout)) == 1
    fleet.results(3)
    letters = rows(fleet.cli("dead", "list").stdout)
    assert sum(letter["redriven_at"] is not None for letter in letters) == 1

    assert len(rows(fleet.cli("dead", "redrive", "--all").stdout)) == 2
    assert len(rows(fleet.cli("dead", "redrive", "--offset=0").stdout)) == 1
    assert len({result["run_id"] for result in fleet.results(6)}) == 2
    assert set(fleet.read("requests")) == set(fleet.read("requests")[:2])
    for arguments, status in ([["nobody"], 1], [["--offset=99"], 1], [[], 2]):
        assert fleet.cli("dead", "redrive", *arguments, check=False).returncode == status
