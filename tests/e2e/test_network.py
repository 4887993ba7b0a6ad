"""Runs that have a network. All that they aim at is a server of the test's, in its namespaces."""

import contextlib
import json
import os
import select
import shutil
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
from harness import (
    BIN,
    PATIENCE,
    as_line,
    descendants,
    has_cgroups,
    is_alive,
    lines,
    run,
    until,
    verdict,
    write_files,
    write_unit,
)
from network import LINK_LOCAL, SECOND, SERVER, THIRD, WORKER, network  # noqa: F401

NOBODY = 65534
GATEWAY, NAME_SERVER = "169.254.77.2", "169.254.77.3"
TCP, UDP = socket.SOCK_STREAM, socket.SOCK_DGRAM
UNIT = """
import errno, json, socket, sys, urllib.request
def reach(address, port):
    try: socket.create_connection((address, port), 5).close()
    except OSError as error: return errno.errorcode.get(error.errno, str(error))
    return "reached"
def fetch(url): return urllib.request.urlopen(url, timeout=20).read().decode()
exec(json.load(sys.stdin)["source"])
"""


def python(source, **limits):
    return {"unit": "u", "input": {"source": source}, "limits": limits}


def output(result):
    assert verdict(result) == ("succeeded", None), (result["message"], result["stderr"])
    return result["stdout"].strip()


def port_of(bound):
    return bound.getsockname()[1]


def is_readable(bound, seconds=0):
    return bool(select.select([bound], [], [], seconds)[0])


class Site:
    """Has the unit `u`, which runs the Python in its input, and a single slot."""

    def __init__(self, net, rootless):
        self.net = net
        folder = net.folder
        fields = {"resource_limits": {"network_access": True}, "output_mode": "text_stdout"}
        write_unit(folder / "units", "u", ["python3", "-c", UNIT], **fields)
        self.flags = [f"--units={folder}/units", f"--state-dir={folder}/state", "--slots=1"]
        self.flags += ["--allow=exec", "--allow-network=u"]
        self.rootless = rootless
        if rootless:
            os.chown(folder, NOBODY, NOBODY)
            program = shutil.copy(BIN / "runfleet-worker", folder)
            user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            start = [*net.worker.enter, *user, program, "once", "--strictness=permissive"]
            net.command = lambda flags: [*start, *flags]
            # The mode that udev gives it, on a node that only this test sees.
            net.worker.shell("mount -t tmpfs tun /dev/net; mknod -m 666 /dev/net/tun c 10 200")

    def ask(self, *requests, flags=(), **options):
        return self.net.once(*requests, flags=[*self.flags, *flags], **options)

    def reach(self, addresses, flags=(), **options):
        port = port_of(self.net.host.listen(TCP, ""))
        source = f"print(*(reach(each, {port}) for each in {addresses!r}))"
        return output(self.ask(python(source), flags=flags, **options)).split()

    @contextlib.contextmanager
    def connected_run(self):
        """Gives a worker, the slirp4netns of its run, and the connection that the run waits on."""
        listener = self.net.host.listen(TCP, SERVER)
        source = f"socket.create_connection(({SERVER!r}, {port_of(listener)})).recv(1)"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(self.net.command(self.flags), text=True, **pipes) as worker:
            try:
                print(as_line(python(source)), file=worker.stdin, flush=True)
                assert is_readable(listener, PATIENCE)
                (slirp,) = (
                    pid
                    for pid in descendants(worker.pid)
                    if Path(f"/proc/{pid}/comm").read_text() == "slirp4netns\n"
                )
                with listener.accept()[0] as connection:
                    yield worker, slirp, connection
            finally:
                worker.kill()


@pytest.fixture(params=["root", "rootless"])
def site(request, network):  # noqa: F811
    return Site(network, request.param == "rootless")


def test_a_granted_run_finds_a_server_by_name_and_downloads_from_it(site, folder):
    write_files(folder / "www", {"hello": "hello", "big": "x" * 20_000_000})
    url = site.net.serve(folder / "www")
    short = url.replace("server.test", "server")
    result = site.ask(python(f"print(fetch('{short}/hello'), len(fetch('{url}/big')))"))
    assert output(result) == "hello 20000000"
    assert result["sandbox"]["limits"]["network_access"]


def test_a_run_trusts_the_hosts_certificate_authorities(site, folder):
    certs, key = folder / "certs", folder / "key.pem"
    write_files(folder, {"www/hello": "hello", "certs/ca-certificates.crt": ""})
    run(
        *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=server.test"),
        *("-addext", "subjectAltName=DNS:server.test"),
        *("-keyout", key, "-out", certs / "ca-certificates.crt"),
    )
    run("openssl", "rehash", certs)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certs / "ca-certificates.crt", key)
    request = python(f"print(fetch('{site.net.serve(folder / 'www', tls)}/hello'))")

    assert "CERTIFICATE_VERIFY_FAILED" in site.ask(request)["stderr"]
    site.net.worker.shell(f"mount --bind {certs} /etc/ssl/certs")
    assert output(site.ask(request)) == "hello"


def test_other_runs_of_the_slot_get_neither_the_network_nor_its_name_server(site):
    source = f"""
import os
print(reach({SERVER!r}, {port_of(site.net.host.listen(TCP, SERVER))}), len(socket.if_nameindex()),
      os.path.getsize("/etc/resolv.conf") > 0)
"""
    results = site.ask(python(source), python(source, network_access=False), python(source))
    granted = "reached 2 True"
    assert list(map(output, results)) == [granted, "ENETUNREACH 1 False", granted]


def test_link_local_addresses_and_denied_ranges_are_out_of_reach(site):
    addresses = [SERVER, SECOND, THIRD, LINK_LOCAL, f"::ffff:{LINK_LOCAL}"]
    assert site.reach(addresses) == ["reached"] * 3 + ["EACCES"] * 2
    flags = [f"--deny-network=198.51.100.0/24,{THIRD},{THIRD}"]
    assert site.reach(addresses, flags) == ["reached"] + ["EACCES"] * 4
    assert site.reach(["server.test"], ["--deny-network=0.0.0.0/0"]) == ["EACCES"]


@pytest.mark.parametrize(
    "flags",
    [
        [f"--brokers=SSL://second.test:9093,[::1]:9092,{THIRD}"],
        [f"-Xbootstrap.servers=second.test:9092, {THIRD}:9092"],
        ["--redis-url=redis://:hunter2@second.test/1", f"--cache-redis-url=redis://{THIRD}:1"],
    ],
)
def test_the_fleets_servers_are_out_of_reach(site, flags):
    assert site.reach([SERVER, SECOND, THIRD], flags) == ["reached", "EACCES", "EACCES"]


def test_a_server_without_an_address_stops_the_start(site):
    done = run(*site.net.command([*site.flags, "--brokers=absent.test:9092"]), check=False)
    assert done.returncode == 3
    assert "cannot find the address of absent.test" in done.stderr


def test_the_host_is_out_of_reach_but_for_its_name_server(site):
    site.net.use_name_server(site.net.worker, "127.0.0.1")
    listener = site.net.worker.listen(TCP, "")
    addresses = ["127.0.0.1", "0.0.0.0", GATEWAY, NAME_SERVER, WORKER]
    source = f"""
print(socket.gethostbyname("server.test"))
print(*(reach(each, {port_of(listener)}) for each in {addresses!r}))
"""
    found, *outcomes = output(site.ask(python(source))).split()
    assert found == SERVER
    assert "reached" not in outcomes and not is_readable(listener)


def test_naming_the_device_leads_past_no_route(site):
    on_worker = site.net.worker.listen(UDP, "")
    on_host = site.net.host.listen(UDP, "", port_of(on_worker))
    addresses = ["127.0.0.1", GATEWAY, NAME_SERVER, WORKER, LINK_LOCAL, SECOND]
    addresses += ["224.0.0.1", "255.255.255.255", SERVER]
    source = f"""
for address in {addresses!r}:
    sender = socket.socket(type=socket.SOCK_DGRAM)
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"tap0")
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 9)
    sender.sendto(address.encode(), (address, {port_of(on_worker)}))
"""
    output(site.ask(python(source), flags=[f"--deny-network={SECOND}"]))
    assert is_readable(on_host, PATIENCE) and on_host.recv(99).decode() == SERVER
    assert not is_readable(on_host, 0.1) and not is_readable(on_worker)


def test_a_run_cannot_change_its_routes(site):
    source = f"import os; os.system('{shutil.which('ip')} route del prohibit {SECOND} 2>&1')"
    assert "not permitted" in output(site.ask(python(source), flags=[f"--deny-network={SECOND}"]))


def test_what_a_run_sent_last_arrives_and_nothing_passes_to_the_next(site):
    listener = site.net.host.listen(TCP, SERVER)
    source = f"""
import os
print(sum(len(open("/proc/net/" + name).readlines()) - 1 for name in ("tcp", "udp", "arp")))
sys.stdout.flush()
connection = socket.create_connection(({SERVER!r}, {port_of(listener)}), source_address=("", 4000))
connection.send(b"last words")
os._exit(0)
"""
    assert list(map(output, site.ask(*[python(source)] * 5))) == ["0"] * 5
    for _ in range(5):
        with listener.accept()[0] as connection:
            connection.settimeout(PATIENCE)
            assert connection.makefile().read() == "last words"


def test_slirp4netns_takes_none_of_the_runs_processes(site):
    source = "import os; os.fork() or os._exit(0); print('forked')"
    enough, too_few = site.ask(python(source, max_processes=2), python(source, max_processes=1))
    assert output(enough) == "forked"
    assert "BlockingIOError" in too_few["stderr"]


def test_slirp4netns_is_confined_and_ends_with_its_run(site):
    with site.connected_run() as (worker, slirp, connection):
        process = Path(f"/proc/{slirp}")
        assert (process / "oom_score_adj").read_text() == "1000\n"
        status = dict(line.split(":\t", 1) for line in lines((process / "status").read_text()))
        assert "0" not in status["Uid"].split() + status["Gid"].split() + status["Groups"].split()
        assert int(status["CapPrm"], 16) == 1 << 10  # To bind low ports, in its user namespace.
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        assert status["NSpid"].split()[-1] == "1"
        assert sorted(os.listdir(process / "root")) == ["etc", "run"]
        assert not [each for each in (process / "fd").iterdir() if each.is_dir()]
        assert site.rootless or not has_cgroups() or "/slot-" in (process / "cgroup").read_text()

        connection.close()
        output(json.loads(worker.stdout.readline()))
        assert not process.exists()


@pytest.mark.parametrize("victim", ["worker", "launcher"])
def test_slirp4netns_ends_with(site, victim):
    with site.connected_run() as (worker, _, _):
        family = descendants(worker.pid)
        os.kill(worker.pid if victim == "worker" else family[0], signal.SIGKILL)
        until(lambda: not any(map(is_alive, family)), "the worker's processes to end")


def test_a_slirp4netns_that_dies_is_logged_and_the_next_run_has_its_own(site):
    with site.connected_run() as (worker, slirp, _):
        os.kill(slirp, signal.SIGKILL)
        until(lambda: not is_alive(slirp), "slirp4netns to end")
        os.kill(descendants(worker.pid)[-1], signal.SIGKILL)
        request = python("print(socket.gethostbyname('server.test'))")
        results, log = worker.communicate(as_line(request), PATIENCE)
    assert output(json.loads(lines(results)[1])) == SERVER
    assert "a run lost its network" in log


@pytest.mark.parametrize(
    "fault, remedy",
    [
        ("mount -t tmpfs empty /dev/net", "--device /dev/net/tun"),
        ("mount --bind /dev/null $(command -v slirp4netns)", "Install the package slirp4netns"),
        ("mount --bind /bin/false $(command -v slirp4netns)", "did not start: it gave no reason"),
    ],
)
def test_a_host_that_cannot_give_a_network_refuses_only_runs_that_need_one(site, fault, remedy):
    site.net.worker.shell(fault)
    refused, other = site.ask(python("print('ran')"), {"exec": {"argv": ["echo", "ran"]}})
    assert verdict(refused) == ("rejected", "isolation_unavailable")
    assert remedy in refused["message"]
    assert output(other) == "ran"


def message(*fields):
    return "".join(f"{field}\0" for field in fields).encode()


def test_the_launcher_gives_no_network_that_it_was_not_told_of(network, folder):  # noqa: F811
    """The test speaks for a worker that asks for more than its policies grant."""
    version, connect, open_, has_network = 2, 1, 2, 1
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    slot, their_slot = socket.socketpair(type=socket.SOCK_SEQPACKET)
    (folder / "trees").mkdir()
    start = 'exec "$0" launcher --strictness=permissive "$1" 3<&0'
    argv = [*network.worker.enter, "sh", "-c", start, BIN / "runfleet-worker", folder / "trees"]
    with theirs, their_slot, subprocess.Popen(argv, stdin=theirs), ours, slot:
        ours.recv(4096)
        socket.send_fds(ours, [message(version, connect)], [their_slot.fileno()])
        slot.settimeout(PATIENCE)
        limits, nothing_more = (1 << 26, 1 << 20, 10000, 8), (0, 0, 0, 0, 0, "", "", 0, 0, 0)
        slot.send(message(version, open_, "", *limits, has_network, *nothing_more))
        assert b"no policy grants" in slot.recv(4096)


def test_a_bad_range_is_a_usage_error():
    done = run(BIN / "runfleet-worker", "once", "--deny-network=10.0.0.0/33", check=False)
    assert done.returncode == 2
    assert '--deny-network: "10.0.0.0/33" is not a range' in done.stderr
