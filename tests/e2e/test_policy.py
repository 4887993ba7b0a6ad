"""Each topic's policy, and topics that are bound to a unit."""

import json
import os

import pytest
from harness import (
    BIN,
    checked,
    lines,
    once,
    once_text,
    run,
    schema,
    verdict,
    write_unit,
)

CHAIN = """\
secrets_dir: secrets
topics:
  FLEET.orders:
    tenant: shop
    unit: charge@3
    start: latest
    idempotency_key_from: /order_id
    network: [charge]
    secrets: {charge: [payments.key]}
    mounts: ["SHARED:rw"]
    results_topic: FLEET.charges
    result_key: source
  FLEET.charges:
    tenant: shop
    unit: send-receipt
    start: earliest
    when: {/status: succeeded}
    input_from: /output
    idempotency_key_from: /receipt/operation_key
    results_topic: FLEET.results
    mounts: ["SHARED:rw"]
"""
BOUND = {"unit": "echo", "start": "earliest"}


def write_config(folder, topics):
    """JSON is YAML too."""
    schema("policy").validate(topics)
    path = folder / "config.yaml"
    path.write_text(json.dumps({"topics": topics}))
    return f"--config={path}"


def bind(fleet, **starts):
    fleet.unit("echo", ["cat"], extras={"mounts": []})
    topics = {fleet.topic(name): {**BOUND, "start": start} for name, start in starts.items()}
    config = write_config(fleet.folder, topics)
    fleet.cli("topics", "create", "--partitions=2", config)
    return config


def refusal(*flags, **options):
    done = run(BIN / "runfleet-worker", "once", *flags, check=False, **options)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


def test_an_order_that_is_sent_twice_is_charged_once_and_gets_one_receipt(fleet):
    charge = 'order=$(cat); case "$KEY $order" in *declined*) exit 1;; "sk_live_123 "*) '
    charge += 'echo "$order" | tee -a /shared/charged;; esac'
    key = [{"name": "KEY", "secret_ref": "payments.key"}]
    fleet.unit("charge", charge, side_effect=True, version=3, environment_variables=key)
    fleet.unit("charge", ["false"], version=4)
    fleet.unit("send-receipt", "{ cat; echo; } | tee -a /shared/sent", side_effect=True)
    (fleet.folder / "secrets").mkdir()
    (fleet.folder / "secrets/payments.key").write_text("sk_live_123\n")
    config = fleet.folder / "config.yaml"
    config.write_text(CHAIN.replace("FLEET", fleet.name).replace("SHARED", str(fleet.shared)))
    fleet.cli("topics", "create", "--partitions=1", f"--config={config}")

    fleet.send(("ada", {"order_id": 1, "note": "from before the fleet"}), topic="orders")
    worker = fleet.start(f"--config={config}")
    order = {"cents": 1999, "order_id": 3}
    declined = {"order_id": 2, "card": "declined"}
    fleet.send(("ada", declined), ("ada", order), ("ada", order), topic="orders")
    receipts = fleet.results(2)
    worker.stop()

    for name in ("charged", "sent"):
        assert (fleet.shared / name).read_text() == json.dumps(order) + "\n"
    charges = fleet.results(topic="charges")
    assert [(each["status"], each["receipt"]["replayed"]) for each in charges] == [
        ("failed", False),
        ("succeeded", False),
        ("succeeded", True),
    ]
    assert fleet.read("charges", "%k\x1e") == ["ada"] * 3
    assert sorted(each["receipt"]["replayed"] for each in fleet.results()) == [False, True]
    assert sorted(fleet.read("results", "%k\x1e")) == sorted(each["run_id"] for each in receipts)

    [started] = fleet.audit("worker_started")
    finished = fleet.audit("finished")
    assert [event["tenant"] for event in finished] == ["shop"] * 5
    for event in finished:
        assert event["policy_digest"] == started["policy_digests"][event["source"]["topic"]]
    assert fleet.verify()["verified"]


def test_start_counts_once_and_a_restart_skips_and_repeats_nothing(fleet):
    config = bind(fleet, new="latest", all="earliest")

    def send(moment):
        for topic in ("new", "all"):
            for partition in (0, 1):
                fleet.send({"is": f"{topic} {moment}"}, topic=topic, partition=partition)

    def seen(count):
        return sorted(result["output"]["is"] for result in fleet.results(count))

    send("before")
    worker = fleet.start(config)
    assert seen(2) == ["all before"] * 2
    worker.stop()

    # The group's offsets hold the start by now, so even a Redis that forgets it does no harm.
    assert fleet.stack.redis("DEL", f"{fleet.name}:origin:{fleet.topic('new')}") == "1"
    send("between")
    worker = fleet.start(config)
    seen(6)
    worker.stop()
    assert seen(0) == ["all before"] * 2 + ["all between"] * 2 + ["new between"] * 2


def test_the_start_that_another_worker_noted_holds_and_a_damaged_one_stops_the_worker(fleet):
    config = bind(fleet, new="latest")
    fleet.send({"n": 0}, {"n": 1}, topic="new")
    fleet.send({"n": 2}, topic="new", partition=1)
    key = f"{fleet.name}:origin:{fleet.topic('new')}"

    fleet.stack.redis("SET", key, '{"schema": "runfleet.origin/1"}')
    worker = fleet.start(config, wait=False)
    assert worker.process.wait(30) == 1 and f"{key} in Redis is damaged" in worker.log()

    # The second partition is newer than this note.
    fleet.stack.redis("SET", key, '{"schema": "runfleet.origin/1", "offsets": [1]}')
    worker = fleet.start(config)
    fleet.results(2)
    worker.stop()
    assert sorted(result["output"]["n"] for result in fleet.results()) == [1, 2]


def test_skipped_records_hold_nothing_up_and_broken_ones_become_dead_letters(fleet):
    fleet.unit("echo", ["cat"], extras={"mounts": []})
    policy = {**BOUND, "when": {"/type": "paid"}}
    config = write_config(fleet.folder, {fleet.topic("events"): policy})
    fleet.cli("topics", "create", "--partitions=1", config)
    fleet.send(*[{"type": "seen"}] * 100, "<xml/>", {"type": "paid"}, topic="events")
    worker = fleet.start(config, "--window=16")
    fleet.results(2)
    worker.stop()
    assert {each["source"]["offset"]: each["reason"] for each in fleet.results()} == {
        100: "invalid_request",
        101: None,
    }
    assert fleet.read("dead") == ["<xml/>"]
    assert len(fleet.audit("finished")) == 2


def test_a_worker_does_not_start_if_a_tenants_results_would_go_to_another(fleet):
    topics = {fleet.topic("a"): {"tenant": "red"}}
    worker = fleet.start(f"--topics={json.dumps(topics)}", wait=False)
    assert worker.process.wait(60) == 2
    assert f"the policy of {fleet.topic('a')} needs a results_topic" in worker.log()


def test_tenants_share_no_receipt_and_get_their_results_on_their_own_topics(fleet):
    fleet.unit("stamp", "echo {}", side_effect=True, extras={"mounts": []})
    tenants = {"a": "red", "b": "blue", "c": "red"}
    topics = {
        fleet.topic(name): {"tenant": tenant, "results_topic": fleet.topic(f"{name}-results")}
        for name, tenant in tenants.items()
    }
    config = write_config(fleet.folder, topics)
    fleet.cli("topics", "create", "--partitions=1", config)
    fleet.start(config)
    for name, tenant in tenants.items():
        fleet.send({"unit": "stamp", "idempotency_key": "k"}, topic=name)
        [result] = fleet.results(1, topic=f"{name}-results")
        assert (result["tenant"], result["receipt"]["replayed"]) == (tenant, name == "c")
    assert fleet.results() == []


def test_a_topic_has_its_own_kinds_units_and_ceilings(folder):
    for name in ("lint", "report-q1", "charge"):
        write_unit(folder / "units", name, ["cat"], resource_limits={"memory_mb": 3000})
    agents = {
        "allow": ["unit", "exec"],
        "units": ["lint", "report-*"],
        "ceilings": {"memory_mb": 2048, "timeout_seconds": 60},
    }
    config = write_config(folder, {"agents": agents, "shells": {"allow": ["exec"]}})
    requests = [{"unit": name} for name in ("lint", "report-q1@1", "charge", "no-such")]
    requests += [{"exec": {"argv": ["true"]}}, {"inline": {"source": "print({})"}}]

    def on(*flags):
        flags = (config, f"--units={folder}/units", "--allow=inline", *flags)
        results = once(*requests, flags=flags)
        return [result["reason"] for result in results], results[0]["sandbox"]

    unit, kind = "unit_not_allowed", "kind_not_allowed"
    reasons, sandbox = on("--topic=agents")
    assert reasons == [None, None, unit, unit, None, kind]
    assert (sandbox["limits"]["memory_mb"], sandbox["limits"]["timeout_seconds"]) == (2048, 60)
    reasons, sandbox = on()
    assert reasons == [None, None, None, "unit_not_found", kind, None]
    assert sandbox["limits"]["memory_mb"] == 3000
    assert on("--topic=shells")[0] == [kind, kind, kind, kind, None, kind]


def test_a_grant_on_one_topic_is_none_on_another(folder):
    mounts = [{"source": str(folder), "target": "/data"}]
    write_unit(folder / "units", "mount", ["cat"], extras={"mounts": mounts})
    write_unit(folder / "units", "net", ["cat"], resource_limits={"network_access": True})
    config = write_config(folder, {"plain": {}})
    flags = (config, f"--units={folder}/units", f"--allow-mount={folder}", "--allow-network=net")
    results = once({"unit": "mount"}, {"unit": "net"}, flags=(*flags, "--topic=plain"))
    assert [result["reason"] for result in results] == ["mount_not_allowed", "network_not_allowed"]
    assert "`mounts` in the policy of plain" in results[0]["message"]


def test_once_tries_a_binding_and_prints_nothing_for_a_skipped_line(folder):
    write_unit(folder / "units", "echo", ["cat"])
    config = write_config(folder, {"t": {**BOUND, "when": {"/ok": True}, "input_from": "/data"}})
    events = [{"ok": n % 3 == 1, "data": {"n": n}} for n in range(300)]
    text = once_text(*events, flags=(config, f"--units={folder}/units", "--topic=t"))
    outputs = [checked("result", line)["output"] for line in lines(text)]
    assert outputs == [{"n": n} for n in range(1, 300, 3)]


def test_only_granted_variables_pass_and_the_unit_may_narrow_or_override_them(folder):
    show = 'printf %s "$REGION,$PROXY,$OTHER"'
    text = {"output_mode": "text_stdout"}
    write_unit(folder, "all", show, **text)
    write_unit(folder, "few", show, extras={"allowed_env_keys": ["PROXY", "OTHER"]}, **text)
    write_unit(folder, "own", show, run_config={"environment": {"REGION": "us"}}, **text)
    requests = [{"unit": name} for name in ("all", "few", "own")] + [{"exec": {"shell": show}}]
    env = {**os.environ, "REGION": "eu", "PROXY": "p", "OTHER": "o"}
    flags = (f"--units={folder}", "--allow=exec", "--allow-env=REGION,PROXY,UNSET")
    results = once(*requests, flags=flags, env=env)
    assert [result["stdout"] for result in results] == ["eu,p,", ",p,", "us,p,", "eu,p,"]

    config = write_config(folder, {"t": {"environment": ["OTHER"]}})
    result = once({"unit": "all"}, flags=(*flags, config, "--topic=t"), env=env)
    assert (verdict(result), result["stdout"]) == (("succeeded", None), ",,o")


def test_an_empty_allow_list_is_refused_wherever_it_is_written(folder):
    assert "--allow-command is empty" in refusal("--allow-command", "")
    env = {**os.environ, "RUNFLEET_ALLOW_COMMAND": ""}
    assert "RUNFLEET_ALLOW_COMMAND is empty" in refusal(env=env)
    for text in ("allow_command: []", "allow_runtime:\n# - python"):
        (folder / "config.yaml").write_text(text)
        assert "is empty; name those to allow" in refusal(f"--config={folder}/config.yaml")


@pytest.mark.parametrize(
    "policy",
    [
        {"commands": []},
        {"commands": None},
        {"runtimes": ["ruby"]},
        {"tennant": "shop"},
        {"mounts": ["data"]},
        {"environment": ["RUNFLEET_REDIS_URL"]},
        {"secrets": {"u": ["..data/key"]}},
        {"network": ["u@3"]},
        {"ceilings": {"memory_mb": 0}},
        {"weight": 1001},
        {"reserved_slots": 1.5},
        {"unit": "u"},
        {"input_from": "/output"},
        {**BOUND, "when": {"status": "succeeded"}},
        {**BOUND, "when": {"/a": []}},
        {**BOUND, "input_from": "/a~b"},
        {**BOUND, "key_format": "json"},
        {"start": "latest", "routes": [{"when": {"/a": 1}}]},
        {"routes": [{"unit": "u"}]},
    ],
    ids=json.dumps,
)
def test_the_worker_and_the_schema_refuse_the_same_policies(policy):
    assert "the policy of t: " in refusal("--topics", json.dumps({"t": policy}))
    assert not schema("policy").is_valid({"t": policy})


def test_a_binding_that_feeds_itself_is_refused(folder):
    ring = {"a": {**BOUND, "results_topic": "b"}, "b": {**BOUND, "results_topic": "a"}}
    assert "a feeds itself (a -> b -> a)" in refusal(write_config(folder, ring))
