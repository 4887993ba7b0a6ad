"""SIGHUP: what a worker takes from its new config, what it refuses, and that no run ends."""

import contextlib
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from certificates import private_file
from harness import Fleet, descendants, runfleet, until, verdict, write_files, write_unit
from machines import is_sanitized
from publishing import Team, answer, write_project
from reloading import Config, outcomes, reload, try_reload
from test_launcher import SHARED_OBJECTS_MAX, name_of, shared_objects
from test_sandbox import needs_root
from test_sidecar import Site

SUCCEEDED = ("succeeded", None)
TRUE = {"exec": {"argv": ["true"]}}


def says(fleet, name, text):
    """A unit whose answer is one of its files, in a folder that only root may read."""
    fleet.units.chmod(0o700)
    files = {"answer.json": {"says": text}}
    return write_unit(fleet.units, name, ["cat", "answer.json"], files)


def test_a_running_run_keeps_its_policy_and_a_waiting_one_gets_the_new(fleet):
    config = Config(fleet, allow=["exec"])
    script = "echo >>/shared/starts x; until [ -e /shared/all ]; do sleep 0.02; done"
    gated = {"exec": {"argv": ["sh", "-c", script]}, "mounts": fleet.mounts()}
    worker = fleet.start(config.flag, "--slots=1")
    fleet.send({"run_id": "running", **gated}, {"run_id": "waiting", **gated})
    fleet.await_starts(1)

    config.write()
    assert reload(worker).endswith(f"changed the policy of {fleet.topic('requests')}")
    fleet.open_gate()
    assert verdict(fleet.result("running")) == SUCCEEDED
    assert verdict(fleet.result("waiting")) == ("rejected", "kind_not_allowed")
    assert len(fleet.starts()) == 1

    worker.stop()
    [started], [reloaded] = fleet.audit("worker_started"), fleet.audit("config_reloaded")
    topic = fleet.topic("requests")
    assert "exec" in started["policies"][topic]["allow"]
    assert "exec" not in reloaded["policies"][topic]["allow"]
    assert {each["run_id"]: each["policy_digest"] for each in fleet.audit("finished")} == {
        "running": started["policy_digests"][topic],
        "waiting": reloaded["policy_digests"][topic],
    }
    assert fleet.verify()["verified"]


def test_a_broken_config_is_refused_whole_and_the_old_one_serves(fleet):
    config = Config(fleet)
    unit = says(fleet, "greet", "old")
    worker = fleet.start(config.flag)
    says(fleet, "greet", "new")
    requests, missing = fleet.topic("requests"), fleet.topic("missing")
    refusals = [
        ({"alow": ["exec"]}, 'unknown setting "alow"; did you mean "allow"'),
        ({"topics": {missing: {"tenant": 5}}}, f"the policy of {missing}"),
        ({"topics": {missing: {}}}, f"has no topic {missing}"),
        ({"slots": 3, "window": 99}, "--slots, --window change only with a restart"),
        ({"blob_redis_url": "redis://:hunter2@127.0.0.1:1"}, "of --blob-redis-url change only"),
        ({"trust": ["absent.pub"]}, "absent.pub: No such file"),
    ]
    for settings, cause in refusals:
        config.write(**{"allow": ["exec"], **settings})
        assert cause in try_reload(worker)
    config.write_text("allow: [exec")
    assert "runfleet.yaml" in try_reload(worker)

    config.write(allow=["exec"])
    manifest, key = (unit / "unit.json").read_text(), fleet.key.read_text()
    (unit / "unit.json").write_text(manifest.replace("json_stdin", "json_stdn"))
    assert 'the unit "greet" does not load' in try_reload(worker)
    (unit / "unit.json").write_text(manifest)
    runfleet("keygen", fleet.folder / "other.key")
    fleet.key.write_text((fleet.folder / "other.key").read_text())
    assert "the key in --audit-key changes only with a restart" in try_reload(worker)
    fleet.key.write_text(key)

    assert answer(fleet, "greet") == "old"
    assert fleet.ask(TRUE)["reason"] == "kind_not_allowed"
    [started], refused = fleet.audit("worker_started"), fleet.audit("reload_refused")
    assert [
        f"stays: {each['message']}" in line
        for each, line in zip(refused, outcomes(worker), strict=True)
    ] == [True] * 9
    assert {each["policy_digests"][requests] for each in refused} == {
        started["policy_digests"][requests]
    }
    assert "hunter2" not in worker.log() + str(refused)

    reload(worker)
    assert answer(fleet, "greet") == "new"
    assert verdict(fleet.ask(TRUE)) == SUCCEEDED


def test_units_secrets_and_trusted_keys_are_read_again_and_builds_are_kept(fleet):
    team, secrets = Team(fleet), fleet.folder / "secrets"
    secrets.mkdir(0o700)
    private_file(secrets / "token", "the-first-token")
    settings = {"secrets_dir": str(secrets), "allow_secret": ["measure=token"]}
    config = Config(fleet, **settings)
    write_unit(
        fleet.units,
        "measure",
        'echo "{\\"says\\": ${#TOKEN}}"',
        environment_variables=[{"name": "TOKEN", "secret_ref": "token"}],
    )
    write_project(fleet.units, "built", "echo 1 >product")
    gone = says(fleet, "gone", "here")
    (fleet.units / "broken").mkdir()
    (fleet.units / "broken/unit.json").write_text("{")
    team.release("published", "hello")
    worker = fleet.start(config.flag)
    assert verdict(fleet.ask({"unit": "built"})) == SUCCEEDED
    assert [answer(fleet, name) for name in ("measure", "published")] == [15, "unit_not_found"]

    shutil.rmtree(gone)
    says(fleet, "added", "hi")
    private_file(secrets / "token", "the-second-token")
    config.write(**settings, trust=[f"{team.key}.pub"])
    assert reload(worker).endswith("no policy has changed")
    names = ("measure", "published", "added", "gone")
    assert [answer(fleet, name) for name in names] == [16, "hello", "hi", "unit_not_found"]

    config.write(**settings)
    reload(worker)
    assert answer(fleet, "published") == "unit_not_found"
    assert verdict(fleet.ask({"unit": "built"})) == SUCCEEDED
    assert len(fleet.audit("built")) == 1


def test_the_launcher_gets_new_mounts_and_a_first_network(fleet):
    data, topic = fleet.folder / "data", fleet.topic("wide")
    write_files(data, {"file": "content"})
    fleet.stack.admin("create", topic)
    config = Config(fleet)
    worker = fleet.start(config.flag)
    fleet.unit("warm", "echo {}")
    reload(worker)
    assert verdict(fleet.ask({"unit": "warm"})) == SUCCEEDED  # A slot has the old grants now.

    config.write(topics={topic: {"allow": ["exec"], "mounts": [str(data)], "network": ["exec"]}})
    reload(worker)
    mount = {"source": str(data), "target": "/data"}
    fleet.send(
        {"run_id": "mount", "exec": {"argv": ["cat", "/data/file"]}, "mounts": [mount]},
        {
            "run_id": "network",
            "exec": {"argv": ["cat", "/proc/net/dev"]},
            "limits": {"network_access": True},
        },
        topic="wide",
    )
    assert fleet.result("mount")["stdout"] == "content"
    networked = fleet.result("network")
    if networked["reason"] == "isolation_unavailable":
        pytest.skip(networked["message"])
    assert "tap0" in networked["stdout"], networked


def test_a_held_topic_goes_on_once_a_reload_brings_its_unit(fleet):
    topic = fleet.topic("events")
    fleet.stack.admin("create", topic)
    fleet.send({"n": "history"}, topic="events")
    config = Config(fleet)
    worker = fleet.start(config.flag)
    config.write(topics={topic: {"unit": "echo", "start": "latest"}})
    assert reload(worker).endswith(f"added {topic}")
    fleet.send({"n": 1}, {"n": 2}, topic="events")
    worker.await_log(f"the topic {topic} is held")

    write_unit(fleet.units, "echo", "cat")
    reload(worker)
    assert sorted(each["output"]["n"] for each in fleet.results(2)) == [1, 2]
    until(lambda: fleet.stack.admin("committed", topic, fleet.name) == "3", "the commit")
    assert len(fleet.results()) == 2


def test_runs_that_wait_for_a_throttle_go_on_once_a_reload_lifts_or_shortens_it(fleet):
    lifted, shortened = fleet.topic("lifted"), fleet.topic("shortened")
    fleet.stack.admin("create", lifted, shortened)
    write_unit(fleet.units, "echo", "cat")
    hourly = {"throttle": {"limit": 1, "seconds": 3600}}
    config = Config(fleet, topics={lifted: hourly, shortened: hourly})
    worker = fleet.start(config.flag)
    for topic, names in (("lifted", "abc"), ("shortened", "xyz")):
        fleet.send(*[{"run_id": name, "unit": "echo"} for name in names], topic=topic)
    fleet.results(2)
    until(lambda: '"throttle"' in fleet.cli("status", "c", check=False).stdout, "c to wait")
    until(lambda: '"throttle"' in fleet.cli("status", "z", check=False).stdout, "z to wait")
    config.write(topics={lifted: {}, shortened: {"throttle": {"limit": 1, "seconds": 0.1}}})
    reload(worker)
    assert [verdict(each) for each in fleet.results(6)] == [SUCCEEDED] * 6


def test_three_workers_add_and_drop_a_topic_one_by_one_and_one_is_killed(stack, folder):
    fleet = Fleet(stack, folder, partitions=3)
    topic, results = fleet.topic("shop"), fleet.topic("shop-results")
    stack.admin("create", topic, results)
    stack.admin("grow", topic, 3)
    fleet.gated_unit("gate", side_effect=True)
    fleet.unit("echo", "cat")
    config = Config(fleet)
    shop = {topic: {"tenant": "shop", "results_topic": results, "mounts": [f"{fleet.shared}:rw"]}}

    def send(prefix, unit, to):
        for partition in range(3):
            fleet.send(
                {"run_id": f"{prefix}{partition}", "unit": unit}, topic=to, partition=partition
            )

    def committed(name):
        return [stack.admin("committed", name, fleet.name, partition) for partition in range(3)]

    try:
        first, second, third = [fleet.start(config.flag, wait=False) for _ in range(3)]
        first.await_log("took ")
        until(lambda: stack.admin("members", fleet.name) == "3", "three members")
        config.write(topics=shop)
        reload(first)
        send("early", "echo", "shop")
        early = fleet.results(3, "shop-results")
        assert {(each["tenant"], each["status"]) for each in early} == {("shop", "succeeded")}
        reload(second)
        reload(third)
        third.kill()
        until(lambda: stack.admin("members", fleet.name) == "2", "two members")
        send("long", "gate", "shop")
        send("own", "gate", "requests")
        fleet.await_starts(6)

        config.write()
        assert reload(first).endswith(f"dropped {topic}")
        reload(second)
        send("late", "echo", "shop")
        fleet.open_gate()
        ended = fleet.results(6, "shop-results") + fleet.results(3)
        assert [verdict(each) for each in ended] == [SUCCEEDED] * 9
        assert sorted(fleet.starts()) == [
            f"{name}{n}" for name in ("long", "own") for n in range(3)
        ]
        until(lambda: committed(topic) == ["2"] * 3, "the dropped topic's offsets")

        # The deferred topic is still read, and a topic that comes back goes on where it was.
        fleet.send({"run_id": "again", "unit": "later"})
        assert fleet.result("again")["reason"] == "unit_not_found"
        assert len(fleet.results(topic="shop-results")) == 6
        fleet.unit("later", "echo {}")
        config.write(topics=shop)
        reload(second)
        reload(first)
        fleet.cli("dead", "redrive", "--all")
        assert verdict(fleet.newest_result(5)) == SUCCEEDED
        answered = {each["run_id"] for each in fleet.results(9, "shop-results")}
        assert answered > {"late0", "late1", "late2"}
    finally:
        fleet.close()
        fleet.delete_topics()


def kilobytes(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def test_signals_at_any_time_harm_nothing_and_reloads_leave_nothing_behind(fleet):
    team = Team(fleet)
    fleet.gated_unit("gate", side_effect=True)
    worker = fleet.start(team.trust, "--disk-cache-mb=1", wait=False)
    pid = worker.process.pid
    status = Path(f"/proc/{pid}/status")
    until(lambda: int(re.search(r"SigBlk:\s*(\w+)", status.read_text())[1], 16) & 1, "main()")
    worker.process.send_signal(signal.SIGHUP)
    worker.await_log("reloaded the config")
    fleet.send({"run_id": "long", "unit": "gate"})
    fleet.await_starts(1)

    def reload_often(count):
        for number in range(count):
            write_unit(fleet.units, "heavy", "echo {}", {"file": str(number) * 400_000})
            reload(worker)
        return kilobytes(pid), len(os.listdir(f"/proc/{pid}/task"))

    before = reload_often(8)
    after = reload_often(24)
    assert is_sanitized() or after[0] < before[0] + 4096
    assert after[1] < before[1] + 12  # The clients of the last reload may still be closing.
    until(lambda: len(list(fleet.folder.glob("state/*/*/file"))) <= 3, "old trees to go")

    for _ in range(20):
        worker.process.send_signal(signal.SIGHUP)
    worker.process.terminate()
    worker.await_log("draining")
    worker.process.send_signal(signal.SIGHUP)
    worker.await_log("the worker is stopping, so it does not reload")
    fleet.open_gate()
    assert verdict(fleet.result("long")) == SUCCEEDED
    assert worker.process.wait() == 0
    assert fleet.verify()["verified"]


@needs_root
def test_a_worker_with_a_sidecar_reloads_but_the_sidecar_keeps_its_grants(fleet):
    with contextlib.ExitStack() as cleanup:
        (fleet.folder / "site").mkdir()
        site = Site(fleet.folder / "site", cleanup)
        os.chown(site.folder / "state", 0, -1)
        sidecar = site.start(peer="root")
        config = Config(fleet)
        flags = (f"--launcher-socket={site.socket}", f"--state-dir={site.folder}/state")
        worker = fleet.start(config.flag, *flags)
        cleanup.callback(worker.stop)  # The sidecar waits for it.
        config.write(allow=["exec"])
        reload(worker)
        sidecar.send_signal(signal.SIGHUP)
        until(lambda: "a sidecar does not reload" in site.log.read_text(), "the sidecar's warning")
        assert verdict(fleet.ask(TRUE)) == SUCCEEDED
        assert fleet.ask({**TRUE, "mounts": fleet.mounts()})["reason"] == "mount_not_allowed"


@needs_root
def test_the_reader_is_small_and_a_worker_outlives_it(fleet):
    fleet.unit("echo", "cat")
    worker = fleet.start()
    [reader] = [pid for pid in descendants(worker.process.pid) if name_of(pid) == "runfleet-reader"]
    assert is_sanitized() or len(shared_objects(reader)) <= SHARED_OBJECTS_MAX
    assert Path(f"/proc/{reader}/environ").read_text() == "--reader\0"
    os.kill(reader, signal.SIGKILL)
    assert "runfleet-reader has ended; restart the worker" in try_reload(worker)
    assert verdict(fleet.ask({"unit": "echo"})) == SUCCEEDED
