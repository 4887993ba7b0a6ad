"""`runfleet topics create`, on one broker and on three, which have a policy for new topics."""

import os
import shutil
from pathlib import Path

import pytest
from conftest import scratch_folder
from harness import BROKERS, ROOT, TOPICS, Stack, rows, run, runfleet, until
from test_doctor import Report


@pytest.fixture(scope="module")
def managed():
    servers = Stack(scratch_folder())
    run(ROOT / "ops/stack", "fetch")
    jars = Path(run(ROOT / "ops/stack", "jars").stdout.strip())
    javac = ("java", "-XX:TieredStopAtLevel=1", "-m", "jdk.compiler/com.sun.tools.javac.Main")
    clients, source = (
        next(jars.glob("kafka-clients-*")),
        Path(__file__).with_name("TopicPolicy.java"),
    )
    run(*javac, "-proc:none", "-cp", clients, "-d", servers.folder / "classes", source)
    settings = "create.topic.policy.class.name=TopicPolicy\n"
    (servers.folder / "kafka.more.properties").write_text(settings)
    try:
        servers.up("--cluster")
        yield servers
    finally:
        for broker in BROKERS:  # Without a majority, one that is asked to stop takes long.
            servers.control("kill", broker)
        servers.down()
        shutil.rmtree(servers.folder)


def create(stack, fleet, *flags):
    """Gives the command's end, and its rows by what follows the fleet's name."""
    flags = f"--fleet={fleet}", "--partitions=2", *flags
    done = runfleet("topics", "create", *flags, env={**os.environ, **stack.env}, check=False)
    found = {row["topic"].removeprefix(f"{fleet}."): row for row in rows(done.stdout)}
    assert list(found) == list(TOPICS), done.stderr
    return done, found


def column(found, name):
    return {row[name] for row in found.values()}


def test_one_broker_gives_one_replica_and_refuses_more(stack):
    done, found = create(stack, "lone", "--replicas=3")
    assert (done.returncode, column(found, "state")) == (1, {"refused"})
    assert "lone.audit" in done.stderr and "fewer --replicas" in done.stderr

    done, found = create(stack, "lone")
    assert (done.returncode, done.stderr) == (0, "")
    assert (column(found, "state"), column(found, "replicas")) == ({"created"}, {1})

    done, found = create(stack, "lone", "--replicas=3")
    assert (done.returncode, column(found, "state"), column(found, "replicas")) == (
        0,
        {"exists"},
        {1},
    )
    assert "lone.audit keeps its 1 replica" in done.stderr


def test_three_brokers_give_three_replicas_with_two_in_sync(managed):
    done, found = create(managed, "sound")
    assert (done.returncode, done.stderr, column(found, "replicas")) == (0, "", {3})
    assert managed.admin("get", "sound.audit", "min.insync.replicas") == "2"
    report = Report("--fleet=sound", env={**os.environ, **managed.env})
    assert {row["status"] for row in report.rows if row["check"] == "topics"} == {"ok"}, report.text
    report.expect(
        "topics", "ok", "dead has 1 partition of 3 replicas, and keeps records of up to 8388608"
    )


def test_replicas_that_are_given_hold(managed):
    done, found = create(managed, "pair", "--replicas=2")
    assert (done.returncode, column(found, "replicas")) == (0, {2})
    assert managed.admin("get", "pair.audit", "min.insync.replicas") == "1"


def test_a_topic_does_without_a_setting_that_is_refused_and_keeps_the_others(managed):
    done, found = create(managed, "small")
    assert (done.returncode, column(found, "state"), column(found, "replicas")) == (
        0,
        {"created"},
        {3},
    )
    assert done.stderr.count("in place of max.message.bytes=8388608, as") == 3
    assert "small.dead" in done.stderr and "at most 2 MiB" in done.stderr
    assert managed.admin("get", "small.dead", "min.insync.replicas") == "2"

    done, found = create(managed, "fixed")
    assert (done.returncode, column(found, "replicas")) == (0, {3})
    assert done.stderr.count("in place of min.insync.replicas=2, as") == len(TOPICS)


@pytest.mark.parametrize(
    ("fleet", "refused", "rule"),
    [
        ("banned", ["results"], "that name is taken"),
        ("brief", ["audit", "units", "epoch"], "nothing lasts for ever"),
    ],
)
def test_each_refused_topic_is_named_and_the_others_are_made(managed, fleet, refused, rule):
    done, found = create(managed, fleet)
    assert done.returncode == 1
    listing = managed.kcat("-L")
    for part, row in found.items():
        assert row["state"] == ("refused" if part in refused else "created")
        assert (f"topic {fleet}.{part} ({rule})" in done.stderr) == (part in refused)
        assert part not in refused or f'"{fleet}.{part}"' not in listing


def test_a_broker_that_has_just_died_still_gets_its_replicas(managed):
    """The last of this file, as the broker stays down."""
    managed.control("kill", "kafka2")
    done, found = create(managed, "limping")
    assert (done.returncode, column(found, "replicas")) == (0, {3}), done.stderr
    until(lambda: " 2 brokers:" in managed.kcat("-L"), "the cluster to notice")
    done, found = create(managed, "later")
    assert (done.returncode, column(found, "replicas")) == (0, {3}), done.stderr
    managed.kcat("-P", "-Xacks=all", "-t", "later.requests", stdin="taken by two replicas")
