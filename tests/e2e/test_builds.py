"""The fleet's cache of builds."""

import contextlib
import hashlib
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, ROOT, descendants, once, run, until, verdict
from publishing import Team, listed, write_project
from test_monitoring import Watched

WORDS = {"words.c": (ROOT / "ops/examples/project/src/words.c").read_text()}
# A worker with the variable HOLD stops half-way through this, until its `sleep` is ended.
HELD_BUILD = 'cc -c words.c; [ -z "$HOLD" ] || sleep 600 || true; cc -o words words.o'
RANDOM_BUILD = "od -An -N8 -tx8 /dev/urandom >product"


@pytest.fixture
def team(fleet):
    return Team(fleet)


@pytest.fixture
def own_redis(folder, fleet):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    argv = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(argv, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            server.url = f"redis://127.0.0.1:{port}"
            yield server
        finally:
            server.kill()


def publish_words(team):
    modes = {"input_mode": "cli_args", "output_mode": "json_stdout"}
    unit = write_project(team.folder, "words", HELD_BUILD, './words "$@"', WORDS, **modes)
    team.publish(unit, f"--audit-key={team.fleet.key}")


def words(run_id):
    return {"unit": "words", "run_id": run_id, "input": {"text": "to be or not"}}


def held_build(*workers):
    """Gives the worker whose build has stopped half-way, and the process that holds it up."""

    def find():
        for worker in workers:
            for pid in descendants(worker.process.pid):
                with contextlib.suppress(OSError):
                    if Path(f"/proc/{pid}/comm").read_text() == "sleep\n":
                        return worker, pid
        return None

    return until(find, "a build to stop half-way")


def await_one_partition_each(fleet):
    """Requests of no unit show which worker has which partition."""

    def owners():
        seen = len(fleet.results())
        for partition in range(fleet.partitions):
            fleet.send({"unit": "none"}, partition=partition)
        latest = {}
        for result in fleet.results(seen + fleet.partitions):
            latest.setdefault(result["source"]["partition"], []).append(result)
        return {
            max(each, key=lambda r: r["source"]["offset"])["worker"] for each in latest.values()
        }

    until(lambda: len(owners()) == fleet.partitions, "each worker to have a partition")


def use(fleet, name):
    """Gives "hit" or "miss", and the product."""
    result = fleet.ask({"unit": name})
    assert result["status"] == "succeeded", result
    return result["sandbox"]["cache"], result["output"]["text"]


def restart(fleet, *flags, **options):
    """The new worker has nothing on its disk."""
    fleet.workers[-1].stop()
    return fleet.start(*flags, **options)


def cached(fleet, *flags):
    return {row["unit"]["id"]: row for row in listed(fleet, "cache", "list", *flags)}


def entry_key(fleet, name):
    row = cached(fleet)[name]
    return f"{fleet.name}:cache:entry:{row['key']}:{row['signer']}"


def test_three_workers_build_a_published_c_project_once_and_a_new_one_not_at_all(fleet, team):
    fleet.partitions = 3
    publish_words(team)
    flags = (team.trust, "--allow-env=HOLD")
    workers = [fleet.start(*flags, wait=False, env={"HOLD": "1"}) for _ in range(3)]
    await_one_partition_each(fleet)
    for number in range(6):
        fleet.send(words(f"r{number}"), partition=number % 3)
    builder, holder = held_build(*workers)
    for worker in workers:
        if worker is not builder:
            worker.await_log("waiting for another worker's build of words")
    assert [row["state"] for row in listed(fleet, "cache", "list")] == ["building"]
    os.kill(holder, signal.SIGKILL)

    results = [fleet.result(f"r{number}") for number in range(6)]
    assert [result["output"] for result in results] == 6 * [{"words": 4}]
    assert len({result["worker"] for result in results}) == 3
    assert sorted(result["sandbox"]["cache"] for result in results) == 5 * ["hit"] + ["miss"]
    [built] = fleet.audit("built")
    assert (built["worker"], built["status"]) == (builder.name, "succeeded")
    assert {result["sandbox"]["cache_key"] for result in results} == {built["cache_key"]}

    for worker in workers:
        worker.process.terminate()
    assert [worker.process.wait(PATIENCE) for worker in workers] == [0, 0, 0]
    fleet.start(*flags, env={"HOLD": "1"})
    result = fleet.ask(words("later"))
    assert (result["output"], result["sandbox"]["cache"]) == ({"words": 4}, "hit")
    assert fleet.audit("built") == [built]
    assert fleet.verify()["verified"]


@pytest.mark.parametrize(("ending", "lease"), [("kill", 1), ("stop", 3600)])
def test_another_worker_takes_over_from_a_builder_that_ends_half_way(fleet, team, ending, lease):
    publish_words(team)
    flags = (team.trust, "--allow-env=HOLD", "--drain-seconds=0")
    first = fleet.start(*flags, f"--lease-seconds={lease}", env={"HOLD": "1"})
    fleet.send(words("r"))
    held_build(first)
    getattr(first, ending)()

    second = fleet.start(*flags, env={"HOLD": ""})
    assert fleet.result("r")["output"] == {"words": 4}
    assert [built["worker"] for built in fleet.audit("built")] == [second.name]
    assert cached(fleet)["words"]["worker"] == second.name


def test_a_build_may_outlast_its_lease_while_other_units_run(fleet, team):
    publish_words(team)
    fleet.unit("echo", "cat")
    flags = (team.trust, "--allow-env=HOLD", "--lease-seconds=3", "--slots=1")
    worker = fleet.start(*flags, env={"HOLD": "1"})
    fleet.send(words("r"))
    _, holder = held_build(worker)
    [lease] = listed(fleet, "cache", "list")
    assert fleet.ask({"unit": "echo"})["status"] == "succeeded"
    until(lambda: listed(fleet, "cache", "list")[0]["used_at"] > lease["expires_at"], "renewals")
    os.kill(holder, signal.SIGKILL)
    assert fleet.result("r")["output"] == {"words": 4}
    assert cached(fleet)["words"]["state"] == "ready"


def test_a_build_that_waits_for_room_leaves_the_lease_to_an_idle_worker(fleet, team):
    fleet.partitions = 2
    publish_words(team)
    team.publish(write_project(team.folder, "quick", RANDOM_BUILD))
    flags = (team.trust, "--allow-env=HOLD", "--slots=4", "--lease-seconds=3600")
    workers = [fleet.start(*flags, wait=False, env={"HOLD": "1"}) for _ in range(2)]
    await_one_partition_each(fleet)
    fleet.send(words("long"), partition=0)
    busy, holder = held_build(*workers)
    fleet.send({"unit": "quick", "run_id": "queued"}, partition=0)
    busy.await_log("the build of quick waits for room")
    fleet.send({"unit": "quick", "run_id": "idle"}, partition=1)
    assert fleet.result("idle")["sandbox"]["cache"] == "miss"
    assert fleet.result("queued")["sandbox"]["cache"] == "hit"
    os.kill(holder, signal.SIGKILL)
    assert fleet.result("long")["output"] == {"words": 4}


def test_builds_take_turns_on_one_worker(folder):
    for name in "ab":
        write_project(folder, name, f"sleep 0.2; echo {name} >product")
    results = once({"unit": "a"}, {"unit": "b"}, flags=[f"--units={folder}", "--slots=2"])
    assert [result["output"]["text"] for result in results] == ["a\n", "b\n"]


def test_a_failed_build_shows_the_very_end_of_long_streams(folder):
    write_project(folder, "u", "seq 500000; seq 500000 >&2; echo the real error >&2; exit 1")
    result = once({"unit": "u"}, flags=[f"--units={folder}"])
    assert result["stdout"].endswith("\n500000\n") and len(result["stdout"]) == 8192
    assert result["stderr"].endswith("\n500000\nthe real error\n") and result["stderr_truncated"]


def test_the_key_covers_files_toolchain_and_tenant_and_never_a_secret(folder):
    def run_with(*flags, source="a", secret="hunter2-hunter2"):
        variables = [{"name": "TOKEN", "secret_ref": "token"}]
        build = 'echo "${TOKEN-nothing}" >product'
        command = "cat product; printf %s $TOKEN | wc -c"
        write_project(folder, "u", build, command, {"f": source}, environment_variables=variables)
        flags = (f"--units={folder}", "--allow-secret=u=token", *flags)
        result = once(
            {"unit": "u"}, flags=flags, env={**os.environ, "RUNFLEET_SECRET_TOKEN": secret}
        )
        assert result["output"] == {"text": f"nothing\n{len(secret)}\n"}
        return result["sandbox"]["cache_key"]

    plain = run_with()
    assert run_with(secret="another-secret-value") == plain
    others = [run_with(source="b"), run_with("--toolchain=image-2"), run_with("--tenant=shop")]
    assert len({plain, *others}) == 4


def test_a_run_cannot_change_the_build_and_clear_reaches_the_workers_disk(fleet):
    write_project(fleet.units, "u", RANDOM_BUILD, "cat product; echo spoilt >product")
    worker = fleet.start()
    state, product = use(fleet, "u")
    assert (state, use(fleet, "u")) == ("miss", ("hit", product))

    entry = cached(fleet)["u"]
    assert (entry["state"], entry["tenant"], entry["worker"]) == ("ready", "default", worker.name)
    assert entry["digest"] == fleet.audit("built")[0]["products_digest"]
    assert listed(fleet, "cache", "clear") == [{"removed": 1}]
    assert cached(fleet) == {}
    state, rebuilt = use(fleet, "u")
    assert state == "miss" and rebuilt != product


def test_an_entry_expires_unless_it_is_used(fleet):
    write_project(fleet.units, "u", RANDOM_BUILD)
    fleet.start("--cache-hours=2")
    use(fleet, "u")
    key = entry_key(fleet, "u")

    def seconds_left():
        return int(fleet.stack.redis("TTL", key))

    assert 7000 < seconds_left() <= 7200
    fleet.stack.redis("EXPIRE", key, 600)
    until(lambda: use(fleet, "u") and seconds_left() > 7000, "a use to put the expiry off")
    fleet.stack.redis("EXPIRE", key, 0)
    assert cached(fleet) == {}


def test_redis_and_the_disk_keep_within_their_budgets(fleet):
    for name, size in {"a": "400K", "b": "400K", "c": "400K", "huge": "1100K"}.items():
        write_project(fleet.units, name, f"head -c {size} /dev/urandom >big; {RANDOM_BUILD}")
    worker = fleet.start("--cache-mb=1", "--disk-cache-mb=1")

    def products_on_disk():
        return sum("big" in files for _, _, files in os.walk(fleet.folder / "state"))

    products = {name: use(fleet, name)[1] for name in "abc"}
    assert list(cached(fleet)) == ["b", "c"]
    until(lambda: products_on_disk() == 2, "the oldest tree to be removed")

    assert use(fleet, "huge")[0] == "miss"
    assert "raise --cache-mb" in worker.log()
    assert set(cached(fleet)) == {"b", "c"}
    until(lambda: products_on_disk() == 0, "a tree that is over the budget to be removed")
    assert use(fleet, "b") == ("hit", products["b"])
    assert use(fleet, "a")[0] == "miss"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_cache_takes_at_most_a_quarter_of_a_redis_that_holds_receipts(fleet, own_redis, host):
    write_project(fleet.units, "u", f"head -c 3M /dev/zero >big; {RANDOM_BUILD}")
    run("redis-cli", "-u", own_redis.url, "CONFIG", "SET", "maxmemory", "8mb")
    alias = own_redis.url.replace("127.0.0.1", host)
    worker = fleet.start(f"--redis-url={own_redis.url}", f"--cache-redis-url={alias}")
    assert use(fleet, "u")[0] == "miss"
    assert "more than the cache's 2097152" in worker.log()


def test_the_cache_may_have_a_redis_of_its_own_and_workers_outlive_it(fleet, team, own_redis):
    for name in "ab":
        team.publish(write_project(team.folder, name, RANDOM_BUILD, files={"f": name}))
    apart = f"--cache-redis-url={own_redis.url}"
    fleet.start(team.trust, apart)
    _, product = use(fleet, "a")
    assert list(cached(fleet, apart)) == ["a"]
    assert fleet.stack.redis("KEYS", f"{fleet.name}:cache:*") == ""
    worker = restart(fleet, team.trust, apart)
    assert use(fleet, "a") == ("hit", product)

    own_redis.kill()
    own_redis.wait()
    assert (use(fleet, "a"), use(fleet, "b")[0]) == (("hit", product), "miss")
    assert "goes on without the fleet's cache" in worker.log()


def test_an_entry_that_is_damaged_or_replaced_is_built_anew(fleet, team):
    names = ("content", "digest", "stranger", "copied", "description", "overwritten", "leased")
    for name in names:
        limits = {"timeout_seconds": 2} if name == "leased" else {}
        write_project(fleet.units, name, RANDOM_BUILD, extras={"build_limits": limits})
    fleet.start(f"--audit-key={team.key}")
    products = {use(fleet, "stranger")[1]}
    strangers = entry_key(fleet, "stranger")
    restart(fleet)
    products |= {use(fleet, name)[1] for name in names}
    keys = {name: entry_key(fleet, name) for name in names}

    redis = fleet.stack.redis
    pack = "runfleet-tree-1\nf 7 4\nproductevil"
    description = redis("HGET", keys["digest"], "description").replace(
        cached(fleet)["digest"]["digest"], hashlib.sha256(pack.encode()).hexdigest()
    )
    redis("COPY", keys["content"], keys["copied"], "REPLACE")
    redis("RENAME", strangers, keys["stranger"])
    redis("HSET", keys["content"], "0", pack)
    redis("HSET", keys["digest"], "0", pack, "description", description)
    redis("HSET", keys["description"], "description", "")
    redis("SET", keys["overwritten"], "text")
    redis("HSET", keys["leased"], "state", "building", "owner", "nobody")
    assert len(listed(fleet, "cache", "list")) == len(names) - 1

    fleet.workers[-1].stop()
    watched = Watched(fleet, "--lease-seconds=1")
    fleet.send({"unit": "leased", "run_id": "leased"})
    for name in names[:-1]:
        state, product = use(fleet, name)
        assert state == "miss" and product not in {"evil", *products}, name
    assert fleet.result("leased")["sandbox"]["cache"] == "miss"
    metrics = watched.metrics()
    assert metrics['refused_builds_total{cause="content"}'] == 1
    assert metrics['refused_builds_total{cause="signature"}'] == 4
    for cause in ("does not match", "has signed it", "another build", "is damaged", "outlasted"):
        assert cause in watched.worker.log()

    other = f"{fleet.name}:other"
    redis("SET", other, "kept")
    redis("ZADD", f"{fleet.name}:cache:index", 0, other)
    fleet.cli("cache", "clear")
    assert redis("GET", other) == "kept"


def test_workers_share_a_build_only_by_a_key_that_they_trust_and_leave_the_others_alone(
    fleet, team
):
    write_project(fleet.units, "u", RANDOM_BUILD)
    fleet.start(f"--audit-key={team.key}")
    _, foreign = use(fleet, "u")
    theirs = entry_key(fleet, "u")
    restart(fleet, f"--trust-builds={team.key}.pub")
    assert use(fleet, "u") == ("hit", foreign)
    fleet.stack.redis("EXPIRE", theirs, 600)
    until(lambda: use(fleet, "u") and int(fleet.stack.redis("TTL", theirs)) > 600, "a longer life")

    # The first release names no signer in an entry. Neither its lease nor the stranger's counts.
    unnamed = theirs.rpartition(":")[0]
    fleet.stack.redis("HSET", theirs, "state", "building")
    fleet.stack.redis("COPY", theirs, unnamed)
    fleet.stack.redis("ZADD", f"{fleet.name}:cache:index", 0, unnamed)
    worker = restart(fleet)
    state, product = use(fleet, "u")
    assert state == "miss" and product != foreign
    assert "refused" not in worker.log() and "waiting for another" not in worker.log()
    rows = listed(fleet, "cache", "list")
    assert [row["state"] for row in rows] == ["building", "building", "ready"]
    assert [row["signer"] for row in rows[:2]] == [None, team.key_id]
    assert len({row["key"] for row in rows}) == 1

    worker = restart(
        fleet, f"--audit-key={Team(fleet, 'third').key}", f"--trust-builds={team.key}.pub"
    )
    fleet.send({"unit": "u", "run_id": "waits"})
    worker.await_log("waiting for another worker's build")
    fleet.stack.redis("HSET", theirs, "state", "ready")
    assert fleet.result("waits")["output"] == {"text": foreign}


def test_a_failed_build_shows_its_output_and_leaves_no_entry_or_receipt(fleet):
    build = 'echo compiling; [ "$MENDED" ] || { echo no such header >&2; exit 3; }; : >product'
    write_project(fleet.units, "u", build, side_effect=True)
    request = {"unit": "u", "idempotency_key": "order-1"}
    fleet.start("--allow-env=MENDED", env={"MENDED": ""})
    result = fleet.ask(request)
    assert (verdict(result), result["attempt"]) == (("failed", "build_failed"), 0)
    assert (result["stdout"], result["stderr"]) == ("compiling\n", "no such header\n")
    [built] = fleet.audit("built")
    assert (verdict(built), built["products_digest"]) == (("failed", "build_failed"), None)
    assert listed(fleet, "cache", "list") == []

    restart(fleet, "--allow-env=MENDED", env={"MENDED": "1"})
    result = fleet.ask(request)
    assert (result["status"], result["receipt"]["replayed"]) == ("succeeded", False)


@pytest.mark.parametrize(
    ("build", "cause"),
    [("sleep 600", "build_limits"), ("mkfifo pipe", "products cannot be kept: pipe is a")],
)
def test_a_build_that_cannot_be_used_says_why(folder, build, cause):
    limits = {"timeout_seconds": 0.2 if "sleep" in build else 60}
    write_project(folder, "u", build, extras={"build_limits": limits})
    result = once({"unit": "u"}, flags=[f"--units={folder}"])
    assert verdict(result) == ("failed", "build_failed") and cause in result["message"]


def test_a_build_without_isolation_is_not_shared_and_its_record_admits_the_network(fleet):
    write_project(fleet.units, "p", "echo made >product")
    fleet.start("--backend=local", "--strictness=permissive", "--allow-untrusted-local")
    assert fleet.ask({"unit": "p"})["output"] == {"text": "made\n"}
    assert fleet.cli("cache", "list").stdout == ""
    assert fleet.audit("built")[0]["network_access"]
