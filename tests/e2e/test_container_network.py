"""A container's `network: true`. It aims only at servers of the test's, in its namespaces."""

import contextlib
import socket
import subprocess
from pathlib import Path

from engines import IMAGE, docker, podman  # noqa: F401
from harness import (
    PATIENCE,
    as_line,
    descendants,
    is_alive,
    lines,
    run,
    until,
    verdict,
    write_files,
    write_unit,
)
from network import LINK_LOCAL, SECOND, SERVER, THIRD, WORKER, network  # noqa: F401
from test_docker import GRANT_ALL, engine, execute, named, only, printed, shell  # noqa: F401
from test_network import GATEWAY, is_readable, port_of

# More addresses of the test host. The engine's host has the first too.
ENGINES, LAST = "203.0.113.3", "203.0.113.4"
REACH = """
for address; do
    bash -c ": </dev/tcp/$address/$PORT" 2>&1 |
        grep -om1 'denied\\|refused\\|unreachable' || echo reached
done
"""


def reach(addresses, port):
    return {"exec": {"argv": ["sh", "-c", REACH, "sh", *addresses], "env": {"PORT": str(port)}}}


def test_it_is_denied_what_a_native_run_is(engine, network):  # noqa: F811
    network.host.shell(f"ip address add {ENGINES} dev eth0; ip address add {LAST} dev eth0")
    port = port_of(network.host.listen(socket.SOCK_STREAM, ""))
    on_worker = network.worker.listen(socket.SOCK_STREAM, "", port)
    expected = {
        **dict.fromkeys((SERVER, "server.test", LAST), "reached"),
        **dict.fromkeys((WORKER, GATEWAY, ENGINES, LINK_LOCAL, SECOND, THIRD), "denied"),
        "127.0.0.1": "refused",
    }
    flags = [*engine.flags(network=True), "--allow=exec"]
    flags += ["--brokers=second.test", f"--deny-network={THIRD}"]
    in_engine = ("nsenter", "--net", f"--target={engine.process.pid}", "ip", "address")
    run(*in_engine, "add", ENGINES, "dev", "lo")
    try:
        result = network.once(reach(expected, port), flags=flags)
    finally:
        run(*in_engine, "delete", f"{ENGINES}/32", "dev", "lo")
    assert dict(zip(expected, printed(result), strict=True)) == expected
    assert not is_readable(on_worker)
    assert result["sandbox"]["limits"]["network_access"]
    assert "denied_ranges" not in result["sandbox"]["container"]["not_enforced"]


def test_a_named_container_gets_each_runs_own_denials_and_its_name_server(engine, network):  # noqa: F811
    request = reach(
        ["second.test", "third.test"], port_of(network.host.listen(socket.SOCK_STREAM, ""))
    )
    network.replace("/etc/resolv.conf", f"nameserver {WORKER}\n")  # Nothing answers there.

    def ask(denied, **options):
        flags = engine.flags(network=True, dns=[SERVER], name="kept", **options)
        return network.once(request, flags=[*flags, "--allow=exec", f"--deny-network={denied}"])

    first, second = ask(SECOND, remove=False), ask(THIRD)
    assert (printed(first), printed(second)) == (["denied", "reached"], ["reached", "denied"])
    assert second["sandbox"]["container"]["reused"]


@only("podman")
def test_a_build_is_filtered_too_and_what_cannot_be_is_refused(engine, network, folder):  # noqa: F811
    port = port_of(network.host.listen(socket.SOCK_STREAM, ""))
    build = f"PORT={port} sh reach.sh server.test {WORKER} {LINK_LOCAL} >built"
    project = {"onboarding_mode": "project", "project_archive_ref": "."}
    write_unit(
        folder / "units",
        "built",
        "cat built",
        {"reach.sh": REACH},
        build_config={"command": ["sh", "-c", build]},
        output_mode="text_stdout",
        **project,
    )
    raw = {"container": {"image": IMAGE, "cap_add": ["NET_RAW"]}}
    write_unit(
        folder / "units", "raw", "true", extras=raw, resource_limits={"network_access": True}
    )
    flags = [*engine.flags(), GRANT_ALL, f"--units={folder}/units"]
    flags += ["--allow-build-network=built", "--allow-network=raw"]
    built, refused = network.once({"unit": "built"}, {"unit": "raw"}, flags=flags)
    assert printed(built) == ["reached", "denied", "denied"]
    assert verdict(refused) == ("rejected", "isolation_unavailable")
    assert "NET_RAW" in refused["message"] and "the engine's networks" in refused["message"]

    network.worker.shell("mount --bind /dev/null $(command -v slirp4netns)")
    refused = network.once(reach([], port), flags=[*engine.flags(network=True), "--allow=exec"])
    assert verdict(refused) == ("rejected", "isolation_unavailable")
    assert "Install the package slirp4netns" in refused["message"]


def test_without_a_network_it_learns_no_name_of_the_hosts(engine, folder):  # noqa: F811
    private = {
        "hosts": "192.0.2.9 vault.corp\n",
        "resolv.conf": "nameserver 192.0.2.9\nsearch corp\n",
    }
    write_files(folder, private)
    in_engine = ("nsenter", "--mount", "--pid", f"--target={descendants(engine.process.pid)[0]}")
    script = (
        "cat /etc/hosts /etc/resolv.conf; "
        "python3 -c 'import socket; print(socket.gethostbyname(socket.gethostname()))'"
    )
    with contextlib.ExitStack() as mounts:
        for name in private:
            run(*in_engine, "mount", "--bind", folder / name, f"/etc/{name}")
            mounts.callback(run, *in_engine, "umount", f"/etc/{name}")
        *shown, own_address = printed(execute(engine, shell(script)))
    assert own_address == "127.0.0.1"
    assert shown and not [line for line in shown if "corp" in line or "192.0.2.9" in line]


@only("podman")
def test_its_slirp4netns_is_confined_and_ends_with_the_worker(engine, network):  # noqa: F811
    listener = network.host.listen(socket.SOCK_STREAM, SERVER)
    request = {"exec": {"argv": ["bash", "-c", f"read </dev/tcp/{SERVER}/{port_of(listener)}"]}}
    argv = network.command([*engine.flags(network=True), "--allow=exec"])
    with subprocess.Popen(argv, stdin=subprocess.PIPE, text=True) as worker:
        try:
            print(as_line(request), file=worker.stdin, flush=True)
            assert is_readable(listener, PATIENCE)
            family = descendants(worker.pid)
            (slirp,) = named(family, "slirp4netns")
            text = Path(f"/proc/{slirp}/status").read_text()
            status = dict(line.split(":\t", 1) for line in lines(text))
            assert "0" not in " ".join(status[each] for each in ("Uid", "Gid", "Groups")).split()
            assert status["NoNewPrivs"] == "1" and int(status["Seccomp_filters"]) >= 2
            assert Path(f"/proc/{slirp}/oom_score_adj").read_text() == "1000\n"
            assert not held_sockets(slirp) & held_sockets(int(status["PPid"]))
        finally:
            worker.kill()
    until(lambda: not any(map(is_alive, family)), "the worker's processes to end")


def held_sockets(pid):
    targets = {
        str(each.readlink()) for each in Path(f"/proc/{pid}/fd").iterdir() if int(each.name) > 2
    }
    return {each for each in targets if each.startswith("socket:")}
