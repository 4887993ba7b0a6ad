"""Kafka over TLS and SASL, with exactly the ACLs that docs/security.md lists."""

import itertools
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from certificates import Certificate, private_file
from conftest import scratch_folder
from harness import PATIENCE, Fleet, rows, run, runfleet, verdict
from publishing import Team
from secured_kafka import PASSWORD, SecuredKafka, documented_acls
from test_doctor import Report

ACLS = documented_acls()
SUCCEEDED = ("succeeded", None)
LOUD = ("--log-level=debug", "-Xdebug=all")
KAFKA_PATIENCE = 6
numbers = itertools.count()


@pytest.fixture(scope="module")
def broker():
    servers = SecuredKafka(scratch_folder())
    try:
        servers.up()
        yield servers
    finally:
        servers.down()
        shutil.rmtree(servers.folder)


def new_fleet(broker, folder):
    """The administrator makes its topics."""
    fleet = Fleet(broker, folder)
    fleet.create_topics()
    fleet.unit("charge", "cat", side_effect=True)
    fleet.team = Team(fleet)
    return fleet


@pytest.fixture
def fresh(broker, folder):
    fleet = new_fleet(broker, folder)
    yield fleet
    fleet.close()


@pytest.fixture(scope="module")
def used(broker):
    """A fleet with a record on every topic, as Kafka denies a Read only to a fetch."""
    fleet = new_fleet(broker, scratch_folder())
    try:
        worker = fleet.start()
        fleet.team.release("greet", "hello")
        fleet.cli("cancel", "nothing")
        for verb in ("pause", "resume"):
            fleet.cli(verb, fleet.topic("requests"), f"--audit-key={fleet.key}")
        fleet.cli("submit", "charge", "--delay=1d")
        fleet.send("junk", {"unit": "charge"})
        fleet.results(2)
        fleet.cli("dead", "redrive", "--all")
        fleet.results(3)
        worker.stop()
        yield fleet
    finally:
        fleet.close()
        shutil.rmtree(fleet.folder)


def test_every_role_does_its_work_with_the_documented_acls(broker, fresh):
    flags = {role: broker.principal(fresh, acls)[1] for role, acls in ACLS.items()}
    operator, auditor = flags["operator"], flags["auditor"]
    sealed = (f"--audit-key={fresh.key}", *operator)
    _, seeing = broker.principal(fresh, [*ACLS["operator"], ("Describe", "topic", ".schedules")])
    listed = rows(fresh.cli("topics", "create", *seeing).stdout)
    assert {row["state"] for row in listed} == {"exists"}
    worker = fresh.start(fresh.team.trust, *flags["worker"])
    assert "deny us DescribeConfigs. Make sure that --receipt-days" in worker.log()

    fresh.team.release("greet", "hello", *operator)
    assert fresh.ask({"unit": "greet"}, *flags["submitter"])["output"] == {"says": "hello"}
    fresh.cli("cancel", "unwanted", *sealed)
    for verb in ("pause", "resume"):
        fresh.cli(verb, fresh.topic("requests"), *sealed)
    fresh.send("junk")
    fresh.await_records("dead", 1)
    assert len(rows(fresh.cli("dead", "list", *operator).stdout)) == 1
    fresh.cli("dead", "redrive", "--all", *sealed)
    fresh.await_records("dead", 2)

    fresh.cli("rerun", "--status=timed_out", "--reason=drill", *sealed)
    fresh.cli("cancel", "--unit=unwanted", *sealed)

    charge = {"unit": "charge", "run_id": "paid"}
    assert verdict(fresh.ask(charge, *flags["submitter"])) == SUCCEEDED
    assert json.loads(fresh.cli("status", "paid", *operator).stdout)["status"] == "succeeded"
    keys = (f"--key={fresh.key}.pub", f"--key={fresh.team.key}.pub")
    broker.redis("DEL", f"{fresh.name}:epoch")
    fresh.cli("receipt", "rebuild", "--reason=drill", *keys, *sealed)
    # For the new epoch the worker makes a new client, long after it has given up root.
    assert fresh.ask(charge, *flags["submitter"])["receipt"]["replayed"]
    fresh.team.revoke("greet@1", *operator)
    worker.stop()

    assert "denies" not in worker.log()
    assert fresh.verify(keys[1], *auditor)["verified"]
    fresh.cli("audit", "reconcile", *keys, *auditor)


def test_ticks_wait_for_the_acl_that_only_schedules_need(broker, fresh):
    own = [(operation, "topic", ".schedules") for operation in ("Read", "Write")]
    name, flags = broker.principal(fresh, ACLS["worker"] + own)
    worker = fresh.start(
        "--schedules={beat: {cron: '* * * * * *', request: {unit: charge}}}", *flags
    )
    worker.await_log(f"did not take its record on {fresh.topic('deferred')}")
    [fired] = fresh.audit("tick_fired")
    broker.allow(name, fresh, [("Write", "topic", ".deferred")])
    assert verdict(fresh.result(fired["run_id"])) == SUCCEEDED


def needs(fleet, role, acl):
    """A command of a role that cannot do without one of its ACLs."""
    sealed = f"--audit-key={fleet.key}"
    if role == "submitter":
        return "submit", "charge", "--wait"
    if role == "auditor":
        return "audit", "reconcile", f"--key={fleet.key}.pub", f"--key={fleet.team.key}.pub"
    match acl[0], acl[2]:
        case _, ".units":
            unit = fleet.team.write(f"unit{next(numbers)}", "")
            return "unit", "publish", unit, f"--key={fleet.team.key}"
        case _, ".epoch":
            fleet.stack.redis("DEL", f"{fleet.name}:epoch")
            return "receipt", "reset", "--reason=drill", sealed
        case _, ".delayed":
            return "cancel", "--label=no=such", "--dry-run"
        case _, ".pauses":
            return "pause", fleet.topic("requests"), sealed
        case ("Write", ".deferred") | ("Read", ".dead"):
            return "dead", "redrive", "--offset=0", sealed
        case "Describe", _:
            return "rerun", "--status=failed", "--dry-run"
        case "Write", _:
            return "cancel", "nothing", sealed
        case _:
            return "status", "unheard-of"


def without(broker, fleet, role, acl):
    """A topic stays in sight, which shows that seeing it is not enough."""
    sight = [("Describe", *acl[1:])] if acl[0] != "Describe" else []
    return broker.principal(fleet, [each for each in ACLS[role] if each != acl] + sight)


def denial(fleet, acl):
    return f"denies us {acl[0]} on the {acl[1]} {fleet.name}{acl[2]}; have that ACL added"


@pytest.mark.parametrize(
    ("role", "acl"),
    [
        pytest.param(role, acl, id=f"{role}-{acl[0]}{acl[2]}")
        for role, acls in ACLS.items()
        for acl in acls
        if role != "worker"
    ],
)
def test_a_command_names_the_acl_that_it_lacks(broker, used, role, acl):
    _, flags = without(broker, used, role, acl)
    done = used.cli(*needs(used, role, acl), *flags, check=False)
    assert done.returncode == 1 and denial(used, acl) in done.stderr, done.stderr


WAITS_FOR = [("Write", "topic", ".results"), ("Write", "topic", ".dead")]
WARNS_OF = [("Read", "topic", ".control"), ("Read", "topic", ".pauses")]
DELAYS_WITH = [("Read", "topic", ".delayed"), ("Write", "topic", ".delayed")]
MENDS_WITH = [("Read", "topic", ".audit"), ("Read", "topic", ".results")]


@pytest.mark.parametrize(
    "acl",
    [acl for acl in ACLS["worker"] if acl not in WAITS_FOR + WARNS_OF + DELAYS_WITH + MENDS_WITH],
    ids=lambda acl: acl[0] + acl[2],
)
def test_a_worker_that_lacks_an_acl_says_so_and_ends(broker, fresh, acl):
    if acl[2] == ".units":
        fresh.team.release("greet", "hello")
    worker = fresh.start(fresh.team.trust, *without(broker, fresh, "worker", acl)[1], wait=False)
    assert worker.process.wait(PATIENCE) == 1
    assert denial(fresh, acl) in worker.log()


def test_a_worker_that_may_have_runs_waits_for_its_acls(broker, fresh):
    late = WAITS_FOR + WARNS_OF
    sight = [("Describe", *acl[1:]) for acl in late]
    user, flags = broker.principal(fresh, [a for a in ACLS["worker"] if a not in late] + sight)
    worker = fresh.start(*flags)
    worker.await_log(denial(fresh, WARNS_OF[0]))
    fresh.send({"unit": "charge", "run_id": "paid"}, "junk")
    for _, _, name in WAITS_FOR:
        worker.await_log(f"on {fresh.name}{name}: its ACLs deny us Write")

    broker.allow(user, fresh, late)
    assert verdict(fresh.result("paid")) == SUCCEEDED
    assert len(fresh.results(2)) == 2 and len(fresh.read("dead")) == 1
    assert fresh.verify()["verified"]


def test_a_worker_without_the_acls_for_delays_serves_and_lets_them_wait_in_place(broker, fresh):
    _, flags = broker.principal(fresh, [a for a in ACLS["worker"] if a not in DELAYS_WITH])
    worker = fresh.start(*flags)
    worker.await_log("delayed requests wait in their own topics")
    assert verdict(fresh.ask({"unit": "charge"}, "--delay=1")) == SUCCEEDED


def test_a_mend_names_the_acls_that_it_lacks_and_goes_on_once_they_are_there(broker, fresh):
    user, flags = broker.principal(fresh, [a for a in ACLS["worker"] if a not in MENDS_WITH])
    worker = fresh.start(*flags)
    charge = {"unit": "charge", "idempotency_key": "k", "input": {"n": 1}}
    key = fresh.ask(charge)["receipt"]["operation_key"]
    broker.redis("DEL", f"{fresh.name}:epoch", f"{fresh.name}:receipt:{key}")
    fresh.send({**charge, "run_id": "again"})
    for acl in MENDS_WITH:
        worker.await_log(denial(fresh, acl))
        broker.allow(user, fresh, [acl])
    again = fresh.result("again")
    assert (again["receipt"]["replayed"], again["output"]) == (True, {"n": 1})


def test_the_doctor_names_each_topic_that_a_mend_could_not_read(broker, fresh):
    _, flags = broker.principal(fresh, [acl for acl in ACLS["worker"] if acl not in MENDS_WITH])
    report = Report(*flags, env=fresh.env)
    assert report.status == 1
    for _, _, name in MENDS_WITH:
        report.expect("topics", "failed", f"denies us Read on the topic {fresh.name}{name}", "ACL")


def test_topics_that_are_hidden_or_may_not_be_made_are_named(broker, used):
    _, flags = broker.principal(used, ACLS["auditor"])
    hidden = used.cli("dead", "list", *flags, check=False)
    assert f"no topic {used.name}.control that we may use" in hidden.stderr
    unmade = used.cli("topics", "create", "--fleet=unmade", *flags, check=False)
    assert "denies us Create on the topic unmade.requests" in unmade.stderr
    assert hidden.returncode == unmade.returncode == 1


def serve_loudly(fleet, flags, secrets, env=None):
    """Runs a request, and looks for the secrets in all that anybody gets to see."""
    worker = fleet.start(*flags, *LOUD, env=env)
    everything = {**fleet.env, **(env or {})}
    done = runfleet("submit", "charge", "--wait", *flags, *LOUD, env=everything)
    assert verdict(json.loads(done.stdout)) == SUCCEEDED
    worker.stop()
    usage = run(fleet.program, *flags, "--help")
    shown = [worker.log(), *fleet.read("audit")]
    shown += [text for each in (done, usage) for text in (each.stdout, each.stderr)]
    worker.log_path.write_text("")  # It is too long for the report of a failure.
    assert "Kafka: " in shown[0]
    assert not [secret for secret in secrets if secret in "".join(shown)]
    return shown[0]


def test_tls_alone_reaches_the_broker(broker, used):
    assert rows(used.cli("dead", "list", *broker.flags("TLS")).stdout)


def test_a_key_may_have_a_passphrase_and_neither_is_shown(broker, fresh):
    holder = broker.clients.issue("locked")
    locked = private_file(broker.keys / "locked.aes", "")
    passphrase = ("-aes128", "-passout", f"pass:{PASSWORD}")
    run("openssl", "pkey", "-in", holder.key, *passphrase, "-out", locked)
    broker.allow("CN=locked", fresh, ACLS["worker"] + ACLS["submitter"])
    properties = {"ssl.key.location": locked, "ssl.key.password.file": broker.password_file}
    secrets = [PASSWORD, holder.secret(), locked.read_text().split("\n")[2]]
    serve_loudly(fresh, broker.as_holder(holder, properties), secrets)


def test_sasl_plain_logs_in_and_its_password_is_never_shown(broker, fresh):
    broker.allow("plain", fresh, ACLS["worker"] + ACLS["submitter"])
    serve_loudly(fresh, broker.as_user("plain", "PLAIN"), [PASSWORD])


@pytest.fixture(scope="module")
def current_librdkafka():
    """The variables that make the programs load it. It is kept beside Kafka's jars."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "runfleet"
    prefix = cache / "librdkafka"
    if not (prefix / "lib/librdkafka.so.1").exists():
        if not shutil.which("micromamba"):
            pytest.skip("a current librdkafka comes from conda-forge, and micromamba is missing")
        channel = ("--override-channels", "-c", "conda-forge")
        done = run(
            "micromamba", "create", "-qy", "-p", prefix, *channel, "librdkafka>=2.6.1", check=False
        )
        if done.returncode != 0:
            pytest.skip(f"micromamba cannot install librdkafka: {done.stderr[-200:]}")
    return {"LD_LIBRARY_PATH": str(prefix / "lib")}


def test_scram_logs_in_with_a_current_librdkafka(broker, fresh, current_librdkafka):
    broker.allow("scram", fresh, ACLS["worker"] + ACLS["submitter"])
    flags = broker.as_user("scram", "SCRAM-SHA-512")
    assert "2.6.1 or later" not in serve_loudly(fresh, flags, [PASSWORD], current_librdkafka)

    env = {**fresh.env, **current_librdkafka}
    runfleet("submit", "charge", *broker.as_user("scram", "SCRAM-SHA-256"), env=env)
    done = runfleet("submit", "charge", *flags, "-Xsasl.password=wrong", env=env, check=False)
    assert done.returncode == 3 and "Check sasl.username and its password" in done.stderr


def test_scram_with_an_old_librdkafka_is_explained(broker, used):
    version = run("pkg-config", "--modversion", "rdkafka").stdout
    if tuple(map(int, version.split(".")[:3])) >= (2, 6, 1):
        pytest.skip("this librdkafka's SCRAM works")
    worker = used.start(*broker.as_user("scram", "SCRAM-SHA-512"), wait=False)
    assert worker.process.wait(PATIENCE) == 3
    assert worker.log().count("cannot log in to Kafka 4 with SCRAM") == 1
    assert "Kafka 4 refuses even the right SCRAM password" in worker.log()


def mistakes(broker):
    """Each with a part of its remedy."""
    stranger = Certificate(broker.keys, "stranger")
    by_name = f"--brokers=localhost:{broker.ports['TLS']}", "-Xbroker.address.family=v4"
    wrong = private_file(broker.keys / "wrong", f"not-{PASSWORD}")
    return [
        (broker.flags("TLS", {"ssl.ca.location": stranger.pem}), "holds the broker's CA"),
        ([broker.flags("TLS")[1], *by_name], "names this host"),
        (broker.flags("MUTUAL"), "check ssl.certificate.location"),
        (broker.as_holder(stranger.issue("intruder")), "check ssl.certificate.location"),
        (broker.as_user("plain", "PLAIN", {"sasl.password.file": wrong}), "and its password"),
        (broker.as_user("nobody", "PLAIN"), "Check sasl.username"),
    ]


def test_a_refusal_names_its_remedy_before_patience_runs_out(broker, used):
    for flags, remedy in mistakes(broker):
        began = time.monotonic()
        done = used.cli("dead", "list", *flags, check=False)
        assert done.returncode == 3 and remedy in done.stderr, done.stderr
        assert time.monotonic() - began < KAFKA_PATIENCE and PASSWORD not in done.stderr


def test_the_wrong_protocol_for_a_port_is_named(broker, used):
    plain = f"--brokers={broker.env['RUNFLEET_BROKERS']}"
    wrong = [
        [broker.flags("TLS")[0]],
        [broker.flags("TLS")[1], plain],
        broker.flags("SASL", {"security.protocol": "ssl"}),
    ]
    with ThreadPoolExecutor() as threads:
        for done in threads.map(lambda flags: used.cli("dead", "list", *flags, check=False), wrong):
            assert done.returncode == 3, done.stderr
            assert "security.protocol is that of this port" in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"sasl.password: {PASSWORD}", "line 1 must be KEY=VALUE"),
        (f"sasl.pasword={PASSWORD}", "No such configuration property"),
        (f'sasl.jaas.config=Module required password="{PASSWORD}";', "JAAS"),
        ("sasl.password.file=absent", "sasl.password.file: cannot read absent"),
        ("sasl.password.file=/dev/null", "must hold the password alone"),
        ("ssl.key.location=absent", "ssl.key.location: cannot read absent"),
        ("security.protocol=ssl\nssl.ca.location=/dev/null", "ssl.ca.location"),
    ],
)
def test_a_faulty_property_is_a_usage_error_that_shows_no_password(used, folder, line, message):
    path = private_file(folder / "kafka.properties", line)
    done = used.cli("dead", "list", "-F", path, cwd=folder, check=False)
    assert done.returncode == 2 and message in done.stderr, done.stderr
    assert PASSWORD.rstrip("=") not in done.stderr


def test_the_doctor_and_top_live_with_the_least_acls(broker, fresh):
    fresh.start().stop()
    flags = {
        role: broker.principal(fresh, ACLS[role])[1] for role in ("worker", "auditor", "submitter")
    }
    report = Report(*flags["worker"], env=fresh.env)
    assert report.status == 0, report.text
    report.expect("topics", "skipped", "audit is there", "DescribeConfigs")
    report.expect("epoch", "ok", "both have")
    assert json.loads(fresh.cli("top", *flags["auditor"]).stdout)["lag"] == 0
    done = fresh.cli("top", *flags["submitter"], check=False)
    assert done.returncode == 1 and "Describe" in done.stderr and "group" in done.stderr
