"""Commands take a topic's tenant, results topic and binding from --config, and never wait for a
result that cannot come."""

import json
import signal

import pytest
from harness import rows, until, verdict
from waiting import Commands, set_partitions


@pytest.fixture
def shop(fleet):
    """`orders` is bound to `charge`, and `agents` takes requests. Both have their own results."""
    fleet.unit("charge", 'echo "$RUNFLEET_RUN_ID" >>/shared/starts; cat', side_effect=True)
    mounts = [f"{fleet.shared}:rw"]
    binding = {"unit": "charge", "start": "earliest", "when": {"/void": None}, "mounts": mounts}
    requests = {"allow": ["unit", "exec"], "mounts": mounts}
    fleet.topics = {
        fleet.topic("orders"): {"tenant": "shop", "results_topic": fleet.topic("paid"), **binding},
        fleet.topic("agents"): {"tenant": "lab", "results_topic": fleet.topic("done"), **requests},
    }
    path = fleet.folder / "fleet.yaml"
    path.write_text(json.dumps({"tenant": "acme", "topics": fleet.topics}))
    fleet.config = f"--config={path}"
    fleet.orders, fleet.agents = (f"--topic={name}" for name in fleet.topics)
    fleet.cli("topics", "create", "--partitions=1", fleet.config)
    return fleet


def test_submit_sends_a_bound_topic_its_input_and_a_repeat_has_no_effect(shop):
    words = ("submit", shop.config, shop.orders, "--wait", '--input={"id": 7}', "--run-id=o7")
    done = shop.cli(*words, "--wait-seconds=1", check=False)
    assert done.returncode == 1 and "do not send it again" in done.stderr
    flags = f"{shop.config} {shop.orders}".replace("=", " ")
    assert f"`runfleet status o7 {flags}`" in done.stderr
    shop.start(shop.config)
    [result] = rows(shop.cli(*words, "charge").stdout)
    assert (result["output"], result["tenant"]) == ({"id": 7}, "shop")
    assert result["receipt"]["replayed"] and shop.starts() == ["o7"]
    assert shop.read("orders") == ['{"id":7}'] * 2

    batch = '{"input": {"id": 1}} {"unit": "charge", "input": {"id": 2}, "dry_run": true}'
    words = ("submit", shop.config, shop.orders, "--wait", "--file=-", "--batch=b")
    results = rows(shop.cli(*words, stdin=batch, check=False).stdout)
    assert {each["run_id"]: each["reason"] for each in results} == {"b-1": None, "b-2": "dry_run"}
    assert shop.starts() == ["o7", "b-1"]
    assert shop.read("orders") == ['{"id":7}'] * 2 + ['{"id":1}']
    shop.cli("audit", "reconcile", f"--key={shop.key}.pub", shop.config)

    [answer] = rows(shop.cli("status", "b-1", shop.config, shop.orders).stdout)
    assert answer["result"]["output"] == {"id": 1}
    words = ("receipt", "show", shop.config, shop.orders, "--unit=charge", "--idempotency-key=o7")
    assert rows(shop.cli(*words).stdout)[0]["tenant"] == "shop"


def test_what_a_bound_topic_cannot_honour_is_refused_before_anything_is_sent(shop):
    for words, cause in [
        (["submit", "refund"], "cannot run refund"),
        (["submit", "charge", "--idempotency-key=k"], "cannot carry an idempotency key"),
        (["submit", "charge", "--put", shop.key], "cannot carry --put"),
        (["submit", "charge", '--input={"void": true}'], "would skip this record"),
        (["submit", "charge", "--tenant=lab"], "--tenant lab contradicts"),
        (["submit", "charge", "--results-topic=x"], "--results-topic x contradicts"),
        (["exec", "true"], "runs no command"),
        (["workspace", "shell", "w"], "runs no command"),
        (["workspace", "put", "w", shop.units], "runs no command"),
        (["workspace", "git-init", "w"], "runs no command"),
    ]:
        done = shop.cli(*words, shop.config, shop.orders, check=False)
        assert done.returncode == 2 and cause in done.stderr, (words, done.stderr)
    assert shop.read("orders") == []


def test_every_command_takes_the_tenant_and_the_results_topic_from_the_config(shop):
    def cli(*words, **options):
        return shop.cli(shop.config, shop.agents, *words, **options).stdout

    shop.start(shop.config)
    shop.cli("workspace", "create", "other", shop.config)
    assert rows(cli("workspace", "create", "w"))[0]["tenant"] == "lab"
    cli("workspace", "put", "w", "-", "note", stdin="hello")
    assert cli("exec", "--run-id=cat", "-w", "w", "cat", "note") == "hello"
    assert cli("logs", "cat") == cli("attach", "cat") == "hello"
    assert cli("workspace", "get", "w", "note", "-") == "hello"
    assert [row["name"] for row in rows(cli("workspace", "list"))] == ["w"]
    [blob] = rows(cli("blob", "put", "-", stdin="bytes"))
    assert cli("blob", "get", blob["blob"]) == "bytes"
    assert shop.cli("blob", "get", blob["blob"], "--tenant=lab").stdout == "bytes"
    assert rows(cli("status", "cat"))[0]["result"]["stdout"] == "hello"
    cli("cancel", "nothing")
    assert json.loads(shop.read("control")[-1])["tenant"] == "lab"
    cli("workspace", "touch", "w")
    cli("workspace", "delete", "w")
    assert [row["tenant"] for row in rows(shop.cli("workspace", "list").stdout)] == ["acme"]


def test_without_the_config_every_wait_ends_and_no_request_passes_for_input(shop):
    shop.start(shop.config)
    with Commands(shop) as start:
        submit = start("submit", "charge", "--wait", shop.orders)
        command = start("exec", "true", shop.orders)
        astray = [
            start(*words, shop.agents) for words in (("submit", "x", "--wait"), ("exec", "true"))
        ]
        assert verdict(json.loads(submit.expect(1).output())) == ("rejected", "invalid_request")
        assert "--config" in command.expect(125).said()
        for each in astray:
            assert f"are not on {shop.topic('results')}" in each.expect(1).said()
    assert shop.starts() == []


def test_a_result_is_found_on_a_partition_that_was_added_meanwhile(fleet):
    with Commands(fleet) as start:
        path = fleet.folder / "requests.jsonl"
        path.write_text('{"unit": "absent"}\n' * 8)
        waiting = start("submit", "--wait", f"--file={path}", "--batch=b")
        fleet.await_records("requests", 8)
        set_partitions(fleet.stack, fleet.topic("results"), 16)
        until(
            lambda: "with 16 partitions" in fleet.stack.kcat("-L", "-t", fleet.topic("results")),
            "the brokers to hear of them",
        )
        fleet.start()
        assert len(rows(waiting.expect(1).output())) == 8
    assert max(map(int, fleet.read("results", "%p\x1e"))) >= 4


def test_exec_ends_on_a_signal_after_its_run_has_ended(shop):
    """No offset is committed, so nothing tells it that its result has gone elsewhere."""
    shop.start(shop.config, "-Xauto.commit.interval.ms=600000")
    with Commands(shop) as start:
        command = start("exec", shop.agents, "--tenant=lab", "echo", "ran")
        shop.results(1, "done")
        until(command.output, "the output")
        command.process.terminate()
        assert "its result has not come" in command.expect(128 + signal.SIGTERM).said()
