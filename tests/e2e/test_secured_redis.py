"""Redis over TLS, as a user with the ACL that docs/security.md lists, and through Sentinel."""

import base64
import collections
import contextlib
import random
import re
import shutil

import pytest
from certificates import Certificate, private_file
from conftest import scratch_folder
from harness import ROOT, dead_address, lines, rows, run, runfleet, until, verdict
from publishing import Team, write_project
from secured_redis import (
    PASSWORD,
    SENTINEL_PASSWORD,
    Site,
    documented_acl,
    master_port,
)

SUCCEEDED = ("succeeded", None)
EFFECT = 'echo "$RUNFLEET_OPERATION_KEY" >>/shared/effects; cat'


@pytest.fixture
def site(fleet):
    with contextlib.closing(Site(fleet.folder, fleet.name)) as servers:
        yield servers
        fleet.close()


@pytest.fixture(scope="module")
def desk():
    """For commands alone: a server, and a Sentinel that watches it."""
    folder = scratch_folder()
    with contextlib.closing(Site(folder, "runfleet")) as servers:
        servers.main = servers.server()
        servers.watcher = servers.sentinel(servers.main, 0)
        yield servers
    shutil.rmtree(folder)


def list_receipts(url, **options):
    done = runfleet(
        "receipt", "list", f"--redis-url={url}", "--log-level=debug", check=False, **options
    )
    assert PASSWORD not in done.stderr and SENTINEL_PASSWORD not in done.stderr
    return done


def assert_refused(url, status, *parts):
    done = list_receipts(url)
    assert done.returncode == status and all(part in done.stderr for part in parts), done.stderr


def test_the_documented_acl_holds_just_the_commands_that_the_programs_send():
    sent = set()
    for path in (
        path for part in ("shared", "worker", "producer") for path in (ROOT / part).rglob("*")
    ):
        if path.suffix in (".c", ".lua") and re.search("redis|line_send", text := path.read_text()):
            sent |= set(
                re.findall(r"""(?:REDIS_WORDS|slice_of|redis\.p?call)\(["']([A-Z]+)["']""", text)
            )
    allowed = {word[1:].partition("|")[0].upper() for word in documented_acl("") if word[0] == "+"}
    assert sent - {"AUTH", "SENTINEL"} == allowed


def test_a_fleet_works_over_mutual_tls_with_the_least_acl(fleet, site):
    server = site.server()
    fleet.env["RUNFLEET_REDIS_URL"] = site.url(f"{server.address}/3")
    fleet.unit("charge", EFFECT, side_effect=True)
    team = Team(fleet)
    worker = fleet.start(team.trust, "--allow=unit,exec", "--log-level=debug")

    charge = {"unit": "charge", "idempotency_key": "k"}
    assert verdict(fleet.ask(charge)) == SUCCEEDED
    # Every connection is made anew, by threads that cannot read the files.
    server.kill()
    server.start()
    assert fleet.ask(charge)["receipt"]["replayed"]

    # Megabytes go through a blocking connection, and a long result through the loop's.
    noise = base64.b64encode(random.randbytes(3_000_000)).decode()
    team.publish(
        write_project(team.folder, "built", "wc -c <noise >product", files={"noise": noise})
    )
    assert fleet.ask({"unit": "built"})["output"]["text"].strip() == str(len(noise))
    long = {"unit": "charge", "idempotency_key": "long", "input": {"text": noise[:300_000]}}
    assert fleet.ask(long)["output"] == fleet.ask(long)["output"] == long["input"]
    fleet.cli("exec", "--workspace=w", "--", "sh", "-c", "cat >file", stdin=noise[:100_000])
    assert fleet.cli("workspace", "get", "w", "file", "-").stdout == noise[:100_000]
    assert len(rows(fleet.cli("workspace", "list").stdout)) == 1
    fleet.cli("workspace", "delete", "w")

    assert len(rows(fleet.cli("receipt", "list").stdout)) == 3
    assert len(rows(fleet.cli("cache", "list").stdout)) == 1
    fleet.cli("cache", "clear")
    worker.stop()
    assert server("ACL", "LOG") == "" and "cmdstat_evalsha" in server("INFO", "commandstats")
    usage = run(fleet.program, "--help", env=fleet.env).stdout
    shown = "".join([worker.log(), usage, *fleet.read("audit"), *fleet.read("results")])
    assert PASSWORD not in shown and site.client.secret() not in shown


def test_a_certificate_must_name_the_server(desk):
    named = desk.server(certificate=desk.ca.issue("named", "DNS:redis.test"))
    assert list_receipts(desk.url(named.address, server_name="redis.test")).returncode == 0
    for url in (
        desk.url(named.address),
        desk.url(named.address, server_name="other.test"),
        desk.url(desk.main.address, server_name="redis.test"),
        desk.url(desk.main.address, server_name="127.0.0.2"),
    ):
        assert_refused(url, 3, "its certificate is for another host", "server_name")


def test_the_ca_is_the_systems_unless_one_is_given(desk):
    url = desk.url(desk.main.address, ca_file=None)
    assert_refused(url, 3, "Give the CA of the server's certificate as ca_file in --redis-url")
    assert list_receipts(url, env={"SSL_CERT_FILE": desk.ca.pem}).returncode == 0


def test_a_client_certificate_is_needed_only_where_it_is_asked_for(desk):
    bare = {"cert_file": None, "key_file": None}
    intruder = Certificate(desk.folder, "stranger").issue("intruder")
    for identity in (bare, {"cert_file": intruder.pem, "key_file": intruder.key}):
        assert_refused(desk.url(desk.main.address, **identity), 3, "cert_file")
    both = {"cert_file": desk.client.bundle(), "key_file": None}
    assert list_receipts(desk.url(desk.main.address, **both)).returncode == 0
    lenient = desk.server("tls-auth-clients no")
    assert list_receipts(desk.url(lenient.address, **bare)).returncode == 0


def test_a_wrong_login_or_acl_names_its_remedy(desk):
    place = desk.main.address
    wrong = private_file(desk.folder / "wrong", f"not-{PASSWORD}")
    assert_refused(desk.url(place, password_file=wrong), 3, "WRONGPASS", "Check the user and")
    assert_refused(desk.url(place, user=None, password_file=None), 3, "NOAUTH", "password_file")
    desk.main("ACL", "SETUSER", "weak", "on", f">{PASSWORD}", "+ping")
    assert_refused(desk.url(place, user="weak"), 1, "'scan'", "Add that to the ACL")
    assert_refused(f"redis://runfleet:{PASSWORD}@{place}", 3, "a port with TLS needs rediss")


def test_a_server_that_repeats_the_password_is_not_quoted(desk):
    server = desk.server("user default on nopass ~* +@all", "rename-command AUTH LOGIN")
    assert PASSWORD in server("AUTH", "runfleet", PASSWORD)
    assert_refused(desk.url(server.address), 3, "refuses the login")


def test_tls_to_a_port_without_it_is_explained(desk, stack):
    place = stack.env["RUNFLEET_REDIS_URL"].removeprefix("redis://")
    assert_refused(desk.url(place), 3, "rediss needs a port with TLS")


def test_a_faulty_file_is_a_usage_error_that_names_it(desk):
    locked = desk.folder / "locked.key"
    run(
        "openssl",
        "pkey",
        "-in",
        desk.client.key,
        "-aes128",
        "-passout",
        "pass:word",
        "-out",
        locked,
    )
    for option, path, cause in [
        ("ca_file", desk.folder / "absent", "No such file"),
        ("ca_file", desk.options["password_file"], "PEM certificates"),
        ("cert_file", desk.client.key, "a PEM certificate"),
        ("key_file", desk.ca.key, "mismatch"),
        ("key_file", locked, "without a passphrase"),
        ("password_file", desk.folder / "absent", "No such file"),
        ("password_file", desk.client.key, "the password alone"),
    ]:
        assert_refused(desk.url(desk.main.address, **{option: path}), 2, str(path), cause)


def test_sentinels_are_asked_in_turn_and_their_faults_are_named(desk):
    place = desk.watcher.address
    with dead_address() as dead, dead_address(silent=True) as silent:
        assert list_receipts(desk.sentinel_url(dead, silent, place)).returncode == 0
        assert_refused(desk.sentinel_url(dead), 3, dead, "Connection refused")
    assert_refused(desk.sentinel_url(place, master="mian"), 3, 'knows no master "mian"')
    anonymous = desk.sentinel_url(place, sentinel_user=None, sentinel_password_file=None)
    assert_refused(anonymous, 3, "give sentinel_password_file")
    assert_refused(desk.sentinel_url(place, sentinel_user="runfleet"), 3, "Check sentinel_user")


def test_a_replica_that_a_stale_sentinel_names_is_passed_over(desk):
    replica = desk.server(f"replicaof 127.0.0.1 {desk.main.port}")
    stale = desk.sentinel(replica, 0)
    assert_refused(desk.sentinel_url(stale.address), 3, "is not the master")
    assert list_receipts(desk.sentinel_url(stale.address, desk.watcher.address)).returncode == 0


def charges(prefix, count):
    return [
        {"unit": "charge", "run_id": f"{prefix}{n}", "idempotency_key": f"k{n}"}
        for n in range(count)
    ]


def effects(fleet):
    path = fleet.shared / "effects"
    return collections.Counter(lines(path.read_text()) if path.exists() else [])


def serve_through(fleet, site, sentinel, *flags):
    fleet.env["RUNFLEET_REDIS_URL"] = site.sentinel_url(sentinel.address)
    fleet.unit("charge", f"sleep 0.05; {EFFECT}", side_effect=True)
    fleet.gated_unit("slow", side_effect=True)
    return fleet.start("--allow=unit,exec", "--slots=3", *flags)


def repeat_all(fleet, count):
    """Asks for every operation again, so that a lost receipt would show as a second effect."""
    fleet.send(*charges("again", count))
    wanted = [f"{prefix}{n}" for prefix in ("first", "again") for n in range(count)]
    until(lambda: set(wanted) <= set(fleet.results_by_id()), "every result")
    assert list(effects(fleet).values()) == [1] * count
    return fleet.results_by_id()


@pytest.mark.parametrize("replicas", [0, 1])
def test_guarded_runs_go_on_when_the_master_dies_and_none_runs_twice(fleet, site, replicas):
    master, _ = site.replicated(replicas + 1)
    sentinel = site.sentinel(master, replicas + 1)
    worker = serve_through(
        fleet, site, sentinel, f"--redis-replicas={replicas}", "--lease-seconds=60"
    )
    fleet.send({"unit": "slow", "run_id": "slow"})
    fleet.await_starts(1)
    requests = charges("first", 30)
    fleet.send(*requests[:10])
    fleet.results(10)
    master.kill()
    fleet.open_gate()
    fleet.send(*requests[10:])
    worker.await_log("Guarded runs wait")
    assert len(effects(fleet)) == 10

    sentinel("SENTINEL", "SET", "main", "down-after-milliseconds", 1000)
    until(lambda: master_port(sentinel) != master.port, "the failover")
    sentinel("SENTINEL", "SET", "main", "down-after-milliseconds", 600000)
    assert {verdict(each) for each in repeat_all(fleet, 30).values()} == {SUCCEEDED}
    assert verdict(fleet.result("slow")) == SUCCEEDED and fleet.starts() == ["slow"]
    assert len(rows(fleet.cli("receipt", "list", "--state=completed").stdout)) == 31
    fleet.cli("exec", "--workspace=w", "--", "sh", "-c", "cat >file", stdin="kept")
    assert fleet.cli("workspace", "get", "w", "file", "-").stdout == "kept"


def test_a_master_that_is_replaced_under_load_starts_nothing_twice(fleet, site):
    master, [replica] = site.replicated(1)
    sentinel = site.sentinel(master, 1)
    worker = serve_through(fleet, site, sentinel, "--lease-seconds=3")
    fleet.send(*charges("first", 100))
    until(lambda: effects(fleet), "the first effect")
    assert sentinel("SENTINEL", "FAILOVER", "main") == "OK"
    worker.await_log(f"has been replaced by the one at {replica.address}")

    results = repeat_all(fleet, 100)
    assert verdict(results["first99"]) == SUCCEEDED
    # The old master may have taken a run's end with it.
    assert {each["status"] for each in results.values()} <= {"succeeded", "ambiguous"}
