"""A run id or an idempotency key that comes again gets the answer that is its own."""

import json
import signal
import subprocess

from harness import BIN, PATIENCE, once, until, verdict
from test_policy import write_config


def test_a_key_that_comes_with_another_collect_is_a_conflict():
    def request(key, *globs):
        collect = {"collect": {"globs": globs}} if globs else {}
        return {"exec": {"shell": "touch a b; false"}, "idempotency_key": key, **collect}

    requests = [request("k", "a"), request("k", "b"), request("k", "a"), request("k")]
    requests += [request("bare"), request("bare", "a")]
    first, other, same, without, _, added = once(*requests, flags=["--allow=exec", "--slots=1"])
    assert [each["path"] for each in first["files"]] == ["a"]
    for result in (same, without):
        assert result["receipt"]["replayed"] and result["files"] == first["files"]
    for result in (other, added):
        assert (verdict(result), result["attempt"]) == (("rejected", "idempotency_conflict"), 0)


def test_a_repeated_result_has_one_effect_down_a_chain_of_topics(fleet):
    fleet.unit("charge", ["cat"], side_effect=True)
    fleet.unit("render", ["cat"], extras={"mounts": []})
    fleet.unit("mail", 'echo "$(cat)" | tee -a /shared/sent', side_effect=True)
    common = {"start": "earliest", "mounts": [f"{fleet.shared}:rw"]}
    later = {**common, "input_from": "/output"}
    topics = {
        fleet.topic("orders"): {**common, "unit": "charge", "results_topic": fleet.topic("paid")},
        fleet.topic("paid"): {**later, "unit": "render", "results_topic": fleet.topic("texts")},
        fleet.topic("texts"): {**later, "unit": "mail"},
    }
    config = write_config(fleet.folder, topics)
    fleet.cli("topics", "create", "--partitions=1", config)
    for number in (1, 1, 2):
        fleet.send({"n": number}, topic="orders", options=[f"-Hrunfleet-run-id=order-{number}"])
    fleet.start(config)

    mails = fleet.results(3)
    assert sorted(each["receipt"]["replayed"] for each in mails) == [False, False, True]
    assert sorted((fleet.shared / "sent").read_text().splitlines()) == ['{"n": 1}', '{"n": 2}']


def test_watchers_never_get_the_rejection_of_an_earlier_request(fleet):
    worker = fleet.start("--allow=exec")
    absent = {"unit": "absent", "live": True}
    for run_id in ("by-exec", "by-submit", "by-kcat"):
        assert fleet.ask({**absent, "run_id": run_id})["reason"] == "unit_not_found"
        assert fleet.cli("attach", run_id, check=False).returncode == 125
    fleet.send({"code": {"text": "```sh\n:\n```"}, "live": True, "run_id": "by-kcat"})
    until(lambda: "kind_not_allowed" in fleet.cli("logs", "--json", "by-kcat").stdout, "the news")

    worker.stop()
    fleet.cli("exec", "--detach", "--run-id=by-exec", "--", "echo", "new")
    again = {"exec": {"argv": ["echo", "new"]}, "live": True, "run_id": "by-submit"}
    fleet.cli("submit", "--file=-", stdin=json.dumps(again))
    for run_id in ("by-exec", "by-submit"):
        assert "has not started" in fleet.cli("logs", run_id, check=False).stderr
    fleet.start("--allow=exec")
    for run_id in ("by-exec", "by-submit"):
        assert fleet.cli("attach", run_id).stdout == "new\n"


def test_an_interrupted_exec_cancels_no_run_of_another_tenant(fleet):
    other = {"tenant": "other", "allow": ["exec"], "results_topic": fleet.topic("theirs")}
    config = write_config(fleet.folder, {fleet.topic("other"): other})
    fleet.cli("topics", "create", "--partitions=1", config)
    argv = [BIN / "runfleet", "exec", "--run-id=build", "--", "true"]
    with subprocess.Popen(argv, env=fleet.env, stdin=subprocess.DEVNULL) as command:
        fleet.await_records("requests", 1)
        command.send_signal(signal.SIGINT)
        assert command.wait(PATIENCE) == 130
    fleet.send({"exec": {"argv": ["true"]}, "run_id": "build"}, topic="other")
    fleet.start(config, "--allow=exec")
    assert fleet.result("build")["status"] == "cancelled"
    assert fleet.results(1, topic="theirs")[0]["status"] == "succeeded"
