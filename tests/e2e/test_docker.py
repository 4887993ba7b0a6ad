"""The docker backend, on a Docker and a Podman of the tests' own. test_containment.py has what it
shares with every sandbox."""

import contextlib
import gzip
import hashlib
import http.server
import json
import os
import select
import signal
import socket
import socketserver
import subprocess
import threading

import pytest
from engines import IMAGE, docker, image_files, podman  # noqa: F401
from harness import (
    BIN,
    PATIENCE,
    as_line,
    checked,
    descendants,
    lines,
    once,
    run,
    until,
    verdict,
    write_files,
    write_unit,
)
from machines import is_sanitized
from reloading import Config, reload

SUCCEEDED = ("succeeded", None)
REFUSED = ("rejected", "container_not_allowed")
GRANT_ALL = "--allow-container=*"
CONNECT, OPEN, SPAWN, SIGNAL, RESIZE = 1, 2, 3, 4, 9  # As in worker/sandbox/protocol.h.
COMMAND, STAGE, COLLECT = 0, 1, 2


@pytest.fixture(params=["docker"] if is_sanitized() else ["docker", "podman"])
def engine(request):
    engine = request.getfixturevalue(request.param)
    yield engine
    left = engine.containers()
    empty(engine)
    assert left == []


def empty(engine):
    for container in engine.containers():
        engine.call("DELETE", f"/containers/{container['Id']}?force=1")
    for volume in engine.volumes():
        engine.call("DELETE", f"/volumes/{volume}")


def only(name):
    """For what does not depend on the engine, or needs this one."""
    return pytest.mark.parametrize("engine", [name], indirect=True)


def unsanitized(test):
    """Left out under the sanitizers, which see nearly the same code in the other tests."""
    return None if is_sanitized() else test


def shell(script, **fields):
    return {"exec": {"shell": script}, **fields}


def execute(engine, *requests, flags=(), **options):
    return once(*requests, flags=[*engine.flags(**options), "--allow=exec", *flags])


def unit(folder, name, command, container=None, files=None, extras=None, **fields):
    extras = {"container": {"image": IMAGE, **(container or {})}, **(extras or {})}
    fields = {"output_mode": "text_stdout", "side_effect": False, **fields}
    write_unit(folder / "units", name, command, files, extras, **fields)
    return {"unit": name}


def ask(engine, folder, *requests, flags=()):
    return execute(engine, *requests, flags=[f"--units={folder}/units", *flags])


def printed(result):
    assert verdict(result) == SUCCEEDED, (result["message"], result["stderr"])
    return lines(result["stdout"])


@contextlib.contextmanager
def worker(engine, *requests, flags=(), **options):
    """A `once` that has these requests, and stays for more."""
    argv = [BIN / "runfleet-worker", "once", *engine.flags(**options), "--allow=exec", *flags]
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            process.stdin.write("".join(as_line(request) + "\n" for request in requests))
            process.stdin.flush()
            yield process
        finally:
            family = descendants(process.pid)
            process.kill()
            until(lambda: not named(family, "runfleet-docker"), "the helper to end")


def named(pids, name):
    def has_name(pid):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as stat:
            start, _, rest = stat.read().rpartition(") ")
            return start.endswith(f"({name}") and rest[0] != "Z"

    return [pid for pid in pids if has_name(pid)]


def inside(engine, name, count=1):
    """Waits for that many processes of that name in the engine's containers."""

    def found():
        pids = named(descendants(engine.process.pid), name)
        return pids if len(pids) >= count else None

    return until(found, f"{count} of {name}")


def next_result(process):
    return checked("result", process.stdout.readline())


@contextlib.contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    try:
        yield server.socket.getsockname()[1]
    finally:
        server.shutdown()
        server.server_close()


def web_server(engine, pages):
    """On the loopback of the engine's own network namespace."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            kind, content = pages.get(self.path, ("text/plain", b""))
            self.send_response(200 if self.path in pages else 404)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def handle(self):
            if self.request.recv(1, socket.MSG_PEEK).isalpha():  # Engines try TLS first.
                super().handle()

        def log_message(self, *_):
            pass

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = engine.socket()
    server.server_bind()
    server.server_activate()
    return serving(server)


def test_a_container_is_hardened_and_its_engine_sees_nothing_of_the_run(engine):
    script = "sleep 600; grep -E 'CapBnd|NoNewPrivs' /proc/self/status; id -u; echo $WORD $OTHER"
    request = {"exec": {"shell": script, "env": {"WORD": "hunter2"}}}
    with worker(engine, request, env={"OTHER": "hunter3", "WORD": "no"}) as process:
        (gate,) = inside(engine, "sleep")
        (container,) = engine.containers()
        shown = engine.call("GET", f"/containers/{container['Id']}/json")
        os.kill(gate, signal.SIGTERM)
        result = next_result(process)
    assert "hunter" not in json.dumps(shown) and "sleep 600" not in json.dumps(shown)
    host = shown["HostConfig"]
    assert (host["ReadonlyRootfs"], host["NetworkMode"]) == (True, "none")
    assert host["LogConfig"]["Type"] == "none"
    assert printed(result) == ["CapBnd:\t" + "0" * 16, "NoNewPrivs:\t1", "65534", "hunter2 hunter3"]
    sandbox, image = result["sandbox"], engine.call("GET", f"/images/{IMAGE}/json")
    assert (sandbox["backend"], sandbox["isolation"]) == ("docker", ["namespaces", "seccomp"])
    assert sandbox["container"]["image_id"] == image["Id"]
    assert (sandbox["container"]["engine"], sandbox["container"]["id"]) == (
        engine.name,
        shown["Id"],
    )
    assert engine.volumes() == []


def test_each_end_of_a_run_is_told_apart(engine):
    text = "".join(f"{number}\n" for number in range(120_000))
    code, killed, late, missing, echo, deaf, full = execute(
        engine,
        shell("kill -KILL 1; kill -STOP -1; cat /proc/1/environ || exit 137"),
        shell("kill -KILL $$"),
        shell("echo so far; sleep 600", limits={"timeout_seconds": 0.3}),
        {"exec": {"argv": ["nothing"]}},
        {"exec": {"shell": "sleep 0.2; sha256sum", "stdin": text}},
        {"exec": {"shell": "sleep 600", "stdin": text}, "limits": {"timeout_seconds": 0.3}},
        shell("exec head -c 99M /dev/zero >big", limits={"memory_mb": 16}),
    )
    assert (code["reason"], code["exit_code"]) == ("nonzero_exit", 137)
    assert (killed["reason"], killed["signal"]) == ("killed_by_signal", 9)
    assert (late["reason"], late["stdout"], deaf["reason"]) == ("timeout", "so far\n", "timeout")
    assert (missing["reason"], full["reason"]) == ("command_not_found", "out_of_memory")
    assert printed(echo) == [hashlib.sha256(text.encode()).hexdigest() + "  -"]


@contextlib.contextmanager
def slot(engine, folder):
    """Plays the worker. Gives a function that sends a message, and the socket for the answers."""

    def say(*fields, fds=(), on=None):
        socket.send_fds(on or ours, ["".join(f"{each}\0" for each in (2, *fields)).encode()], fds)

    control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours, other = socket.socketpair(type=socket.SOCK_SEQPACKET)
    (folder / "trees").mkdir()
    flags = [f"--docker-url={engine.url}", f"--allow-image={IMAGE}"]
    argv = ["sh", "-c", 'exec "$@" 3<&0', "sh", BIN / "runfleet-worker", "docker", folder / "trees"]
    with subprocess.Popen([*argv, *flags], stdin=theirs), control, theirs, ours, other:
        ours.settimeout(PATIENCE)
        say(CONNECT, fds=[other.fileno()], on=control)
        yield say, ours


def open_sandbox(say, memory_mb, disk_mb, processes):
    container = json.dumps({"options": {"image": IMAGE}, "tenant": "t"})
    limits = memory_mb << 20, disk_mb << 20, 1000000, processes
    say(OPEN, "", *limits, 0, 0, 0, 0, 0, 0, container, "t", 0, 0, 0)


def test_steps_take_large_files_a_terminal_and_signals_behind_unread_input(engine, folder):
    def spawn(kind, argv, streams, rows=0):
        fields = kind, len(argv), *argv, 0, "/workspace", 60000, 0, 0, rows, 80, 0, 0
        say(SPAWN, *fields, fds=[each.fileno() for each in streams])

    def ending():
        return answers.recv(999).split(b"\0")[2:4]

    content = os.urandom(15 << 20)
    (folder / "in").write_bytes(content)
    with slot(engine, folder) as (say, answers), contextlib.ExitStack() as files:
        open_sandbox(say, 256, 128, 9)
        source = files.enter_context(open(folder / "in", "rb"))
        copy = files.enter_context(open(folder / "out", "wb"))
        for kind in (STAGE, COLLECT):
            spawn(kind, ["big"], [source, copy, copy])
            assert ending() == [b"0", b"0"]
        assert (folder / "out").read_bytes() == content

        typed, keys, screen, shown = (
            files.enter_context(open(fd, mode, 0))
            for fd, mode in zip((*os.pipe(), *os.pipe()), ("rb", "wb") * 2, strict=True)
        )
        script = "stty -echo; trap 'stty size' WINCH; stty size; while :; do sleep 0.01; done"
        spawn(COMMAND, ["sh", "-c", script], [typed, shown, shown], rows=24)
        assert screen.readline() == b"24 80\r\n"
        os.set_blocking(keys.fileno(), False)
        sent = []
        until(lambda: sent.append(keys.write(b"x\n" * 32768) or 0) or sum(sent) > 1 << 19, "input")
        say(RESIZE, 30, 100)
        assert screen.readline() == b"30 100\r\n"
        say(SIGNAL, int(signal.SIGTERM))
        assert ending() == [b"-1", b"15"]


@unsanitized
@only("docker")
def test_the_helper_ends_a_run_whose_guest_does_not(engine):
    with worker(engine, shell("sleep 600", limits={"timeout_seconds": 1})) as process:
        inside(engine, "sleep")
        os.kill(*inside(engine, "runfleet-guest"), signal.SIGSTOP)
        assert next_result(process)["reason"] == "timeout"
        assert engine.containers() == []


def test_options_take_effect(engine, folder):
    write_files(folder, {"host/file": "from the host\n"})
    os.chown(folder / "host", 4321, 4321)
    script = (
        "id -u; pwd; echo $HOME; ulimit -Sn; ulimit -Hn; grep -o 192.0.2.7 /etc/hosts; "
        "stat -f -c '%b' /dev/shm /scratch; cat /host/file; touch /host/made; echo kept >/store/a"
    )
    plain = {
        "workdir": "/scratch",
        "env": {"HOME": "/scratch"},
        "memory": "1G",
        "cpus": 0.5,
        "shm_size": "8m",
        "tmpfs": {"/scratch": "size=4m"},
        "ulimits": {"nofile": [100, 200]},
        "extra_hosts": {"db": "192.0.2.7"},
        "volumes": {"/host": f"{folder}/host"},
        "named_volumes": {"/store": "store"},
        "platform": "linux/" + engine.call("GET", f"/images/{IMAGE}/json")["Architecture"],
    }
    mighty = {
        "user": "root",
        "read_only": False,
        "cap_add": ["cap_chown", "KILL"],
        "cap_drop": ["KILL"],
        "devices": ["/dev/zero:/dev/nought:r"],
        "named_volumes": {"/store": "store"},
        "volumes_remove": True,
    }
    powers = (
        "touch /usr/new; grep CapEff /proc/self/status; head -c 3 /dev/nought | wc -c; cat /store/a"
    )
    flags = [GRANT_ALL, f"--allow-mount={folder}/host:rw", "--ceiling=memory_mb=700", "--slots=1"]
    first, second, third = ask(
        engine,
        folder,
        unit(folder, "plain", script, plain),
        unit(folder, "mighty", powers, mighty),
        unit(folder, "named", "id -u; touch /workspace/a /tmp/a", {"user": "app"}),
        flags=flags,
    )
    assert printed(first) == [
        *("4321", "/scratch", "/scratch", "100", "200", "192.0.2.7", "2048", "1024"),
        "from the host",
    ]
    limits = first["sandbox"]["limits"]
    assert (limits["memory_mb"], limits["cpu_cores"]) == (700, 0.5)
    assert (folder / "host/made").stat().st_uid == 4321
    assert printed(second) == ["CapEff:\t" + "0" * 15 + "1", "3", "kept"]
    assert second["stderr"] == ""
    assert printed(third) == ["1234"]
    assert engine.volumes() == []


@only("docker")
def test_what_is_not_granted_is_refused(engine, folder):
    write_files(folder, {"roots/file": ""})
    mount = {"mounts": [{"source": f"{folder}/roots", "target": "/roots", "writable": True}]}
    requests = [
        unit(folder, "image", "true", {"image": "localhost/other"}),
        unit(folder, "privileged", "true", {"privileged": True}),
        unit(folder, "capability", "true", {"cap_add": ["NET_RAW", "SYS_ADMIN"]}),
        unit(folder, "large", "true", {"shm_size": "1g"}),
        shell("true"),
        unit(folder, "volume", "true", {"volumes": {"/data": str(folder)}}),
        unit(folder, "root", "true", extras=mount),
        unit(folder, "strict", "true", {"cap_add": ["NET_RAW"]}),
    ]
    flags = [
        *("--backend=docker", f"--docker-url={engine.url}", f"--units={folder}/units"),
        *(f"--allow-image={IMAGE}", "--allow-container=cap_add=NET_*", "--allow=exec"),
        *(f"--allow-mount={folder}/roots:rw", "--strictness=strict"),
    ]
    *refused, volume, root, strict = once(*requests, flags=flags)
    assert {verdict(result) for result in refused} == {REFUSED}
    remedies = ["--allow-image", "privileged=true", "cap_add=SYS_ADMIN", "disk_mb", "--container"]
    for result, remedy in zip(refused, remedies, strict=True):
        assert remedy in result["message"]
    assert verdict(volume) == verdict(root) == ("rejected", "mount_not_allowed")
    assert "user=root" in root["message"]
    assert verdict(strict) == ("rejected", "isolation_unavailable")
    native = once(requests[-1], flags=[f"--units={folder}/units", "--allow-image=*", GRANT_ALL])
    assert native["reason"] == "isolation_unavailable" and "--backend docker" in native["message"]


def test_files_and_mounts_are_as_in_any_sandbox(engine, folder):
    write_files(folder / "data", {"open": "open\n", ".env": "secret", ".ssh/id": "secret"})
    files = {"run.sh": "#!/bin/sh\necho ran\n", "deep/fixed/a": "fixed\n", "deep/loose": ""}
    extras = {
        "mounts": [{"source": f"{folder}/data", "target": "/workspace/work/in/data"}],
        "read_only_paths": ["deep/fixed"],
    }
    script = (
        "./run.sh; cat deep/fixed/a; cd work/in; cat data/open data/.env; ls data/.ssh; cd ../..; "
        "for path in deep/loose deep/new deep/fixed/b work/new work/in/new work/in/data/new; do "
        '{ touch $path 2>&1 && echo written; } | grep -oE "Read-only|written"; done; '
        'echo {} >"$ZEROTH_OUTPUT_FILE"'
    )
    result, large = ask(
        engine,
        folder,
        unit(folder, "files", script, None, files, extras, output_mode="output_file_json"),
        unit(folder, "large", "true", None, {"big": "x" * (2 << 20)}, {"disk_mb": 1}),
        flags=[f"--allow-mount={folder}/data"],
    )
    assert printed(result) == [
        *("ran", "fixed", "open"),
        *("written", "written", "Read-only", "written", "written", "Read-only"),
    ]
    assert "mount_identity" not in result["sandbox"]["container"]["not_enforced"]
    assert large["reason"] == "staging_failed" and "raise disk_mb" in large["message"]


def test_workspaces_code_and_tools_give_what_they_give_on_native(engine, folder):
    look = "(find . -path ./runs -prune -o -path './*' -printf '%m %p %l\\n'; grep -r ^ d) | sort"
    files = [{"path": "d", "folder": True, "mode": "700"}, {"path": "d/own", "text": "1\n"}]
    fixed = [{"path": "d/fixed", "text": "2", "read_only": True}]
    blocks = [{"language": "sh", "code": "rm link"}, {"language": "py", "code": "print(1)"}]
    patch = {"file_path": "d/own", "from_line": 1, "to_line": 1, "content": "4"}
    requests = [
        shell("ln -s d/own link; chmod 600 d/own; exit 3", files=files, collect={"globs": ["**"]}),
        shell(f"echo 3 >>d/own; echo 3 >d/fixed; {look}", files=fixed),
        {"code": {"blocks": blocks}},
        {"tool": {"name": "patch_file", "arguments": patch}},
        shell(look),
    ]

    def outcomes(*flags):
        flags = [*flags, "--allow=exec,code,tool", "--slots=1"]
        results = once(*[{**request, "workspace": "w"} for request in requests], flags=flags)
        keys = ("reason", "stdout", "stderr", "files")
        return [[*map(each.get, keys), each["workspace"]["entries"]] for each in results]

    expected = outcomes()
    assert [reason for reason, *_ in expected] == ["nonzero_exit", None, None, None, None]
    assert outcomes(*engine.flags()) == expected


@unsanitized
def test_what_is_mounted_within_a_source_is_not_shown(engine, folder):
    """The worker and the engine each have a mount namespace, and the same mount in it."""
    inner = folder / "data/inner"
    inner.mkdir(parents=True)
    mount = f"mount -t tmpfs tmpfs {inner} && touch {inner}/shown"
    in_engine = ("nsenter", "--mount", f"--target={engine.process.pid}")
    extras = {"mounts": [{"source": str(inner.parent), "target": "/data"}]}
    request = unit(folder, "looks", "ls /data/inner; ! touch /data/inner/new", extras=extras)
    flags = [*engine.flags(), f"--units={folder}/units", f"--allow-mount={inner.parent}"]
    argv = ["sh", "-c", f'{mount} && exec "$@"', "sh", BIN / "runfleet-worker", "once", *flags]
    run(*in_engine, "sh", "-c", mount)
    try:
        done = run("unshare", "--mount", *argv, stdin=as_line(request))
    finally:
        run(*in_engine, "umount", inner)
    assert printed(checked("result", done.stdout)) == []


@unsanitized
@only("docker")
def test_a_mount_that_the_engine_sees_differently_is_refused(engine, folder):
    """The engine has a /dev/shm of its own, as one on another host has all of its files."""
    mount = {"mounts": [{"source": "/dev/shm", "target": "/data"}]}
    request = unit(folder, "other", "true", extras=mount)
    result = ask(engine, folder, request, flags=["--allow-mount=/dev/shm"])
    assert result["reason"] == "mount_not_allowed" and "something other" in result["message"]


@unsanitized
@only("docker")
def test_python_units_and_builds_use_the_image(engine, folder):
    native = {"onboarding_mode": "native", "callable_ref": "main:run", "output_mode": "json_stdout"}
    source = {"main.py": "import sys\ndef run(*_):\n    return {'python': sys.executable}\n"}
    project = {
        "onboarding_mode": "project",
        "build_config": {"command": ["sh", "-c", "echo $WHO >built"]},
        "project_archive_ref": ".",
    }
    python = unit(folder, "python", ["main.py"], None, source, **native)
    manifest = folder / "units/python-1/unit.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "run_config": {}}))
    keys = set()
    for who in ("one", "two"):
        built = unit(folder, "built", "cat built", {"env": {"WHO": who}}, **project)
        result, called = ask(engine, folder, built, python)
        assert printed(result) == [who]
        keys.add(result["sandbox"]["cache_key"])
    assert len(keys) == 2
    assert called["output"] == {"python": "/usr/bin/python3"}, called


def test_a_missing_image_is_pulled_and_run_by_its_entry_point(engine, folder):
    def digest(content):
        return "sha256:" + hashlib.sha256(content).hexdigest()

    def blob(kind, content):
        pages[f"/v2/tiny/blobs/{digest(content)}"] = ("application/octet-stream", content)
        return {"mediaType": prefix + kind, "size": len(content), "digest": digest(content)}

    pages, prefix = {"/v2/": ("application/json", b"{}")}, "application/vnd.docker."
    layer = image_files("sh")
    config = {
        "architecture": engine.call("GET", f"/images/{IMAGE}/json")["Architecture"],
        "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
        "config": {
            "Entrypoint": ["sh", "-c"],
            "Cmd": ['echo $PWD $FROM $HOME; while read l; do echo "$l"; done </proc/mounts'],
            "Env": ["FROM=image", "HOME=/image"],
            "WorkingDir": "/usr",
            "Volumes": {"/declared": {}},
        },
    }
    kind = prefix + "distribution.manifest.v2+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": kind,
        "config": blob("container.image.v1+json", json.dumps(config).encode()),
        "layers": [blob("image.rootfs.diff.tar.gzip", gzip.compress(layer, 1))],
    }
    text = json.dumps(manifest).encode()
    pages["/v2/tiny/manifests/latest"] = pages[f"/v2/tiny/manifests/{digest(text)}"] = (kind, text)
    with web_server(engine, pages) as port:
        found, missing = ask(
            engine,
            folder,
            unit(folder, "found", ["@entrypoint"], {"image": f"127.0.0.1:{port}/tiny"}),
            unit(folder, "missing", "true", {"image": f"127.0.0.1:{port}/none"}),
            flags=["--allow-image=127.0.0.1:*"],
        )
    assert printed(found)[0] == "/usr image /tmp"
    assert "tmpfs /declared tmpfs" in found["stdout"]
    assert found["sandbox"]["container"]["image_digest"] == digest(text)
    assert verdict(missing) == ("rejected", "image_unavailable")
    assert engine.volumes() == []


@unsanitized
def test_a_network_is_had_only_when_asked_for_and_its_gaps_are_told(engine, folder):
    with web_server(engine, {"/": ("text/plain", b"")}) as port:
        script = f"grep -o 192.0.2.53 /etc/resolv.conf; bash -c ': </dev/tcp/127.0.0.1/{port}'"
        requests = shell(script), shell(script, limits={"network_access": False})
        write_unit(folder / "units", "modest", script)
        options = {"network": "host", "dns": ["192.0.2.53"], "flags": [f"--units={folder}/units"]}
        joined, apart, modest = execute(engine, *requests, {"unit": "modest"}, **options)
    assert "refused" in modest["stderr"]
    assert printed(joined) == ["192.0.2.53"] and "refused" in apart["stderr"]
    assert "denied_ranges" in joined["sandbox"]["container"]["not_enforced"]
    assert apart["sandbox"]["limits"]["network_access"] is False


@unsanitized
@only("docker")
def test_a_port_is_published_on_the_loopback(engine):
    network = engine.call("POST", "/networks/create", {"Name": "inner"})["Id"]
    script = (
        "perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalPort => 80, Listen => 1); "
        '$0 = "listening"; print {$s->accept} "hello"\''
    )
    with worker(engine, shell(script), network="inner", ports={"80": 8080}) as process:
        inside(engine, "listening")
        assert [port["IP"] for port in engine.containers()[0]["Ports"]] == ["127.0.0.1"]
        with engine.socket() as client:
            client.connect(("127.0.0.1", 8080))
            assert client.recv(5) == b"hello"
        printed(next_result(process))
    engine.call("DELETE", f"/networks/{network}")


def test_a_named_container_is_reused_and_restarted_by_its_owner_alone(engine):
    kept = {"name": "kept", "remove": False}
    count = shell("mkdir busy && echo >>seen && wc -l <seen; (sleep 600 &); sleep 0.1; rmdir busy")
    first, second = execute(engine, count, count, **kept)
    assert sorted(printed(first) + printed(second)) == ["1", "2"]
    assert {each["sandbox"]["container"]["reused"] for each in (first, second)} == {False, True}
    assert named(descendants(engine.process.pid), "sleep") == []

    stranger = execute(engine, count, flags=["--tenant=another"], **kept)
    changed = execute(engine, count, memory="64m", **kept)
    assert verdict(stranger) == verdict(changed) == REFUSED
    assert "somebody else's" in stranger["message"] and "other options" in changed["message"]

    assert verdict(execute(engine, {**count, "workspace": "w"}, **kept)) == REFUSED

    engine.call("POST", "/containers/kept/stop?t=0")
    again = execute(engine, count, name="kept")
    assert printed(again) == ["1"]  # A tmpfs does not outlast a stop.
    assert again["sandbox"]["container"]["id"] == first["sandbox"]["container"]["id"]


@unsanitized
@only("docker")
def test_two_workers_take_turns_in_a_named_container_and_a_timeout_removes_it(engine):
    kept = {"name": "kept", "remove": False}
    late = shell("cat order; sleep 600", limits={"timeout_seconds": 0.3})
    with worker(engine, shell("sleep 600; echo first >order"), **kept) as one:
        (gate,) = inside(engine, "sleep")
        with worker(engine, late, **kept) as two:
            (container,) = [each["Id"] for each in engine.containers() if "/kept" in each["Names"]]
            until(lambda: engine.has_event("exec_die", container), "the second to find it busy")
            os.kill(gate, signal.SIGTERM)
            printed(next_result(one))
            result = next_result(two)
    assert (result["reason"], result["stdout"]) == ("timeout", "first\n")


@unsanitized
@only("docker")
def test_containers_are_capped_and_a_cancelled_run_leaves_none(engine, fleet):
    fleet.start(*engine.flags(remove=False), "--allow=exec", "--slots=3", "--max-containers=1")
    fleet.send(shell("sleep 600", run_id="runs"))
    inside(engine, "sleep")
    fleet.send(shell("echo next", run_id="next"), shell("true", run_id="waits"))
    until(lambda: len(fleet.audit("started")) == 3, "all three to have a slot")
    fleet.cli("cancel", "waits")
    assert verdict(fleet.result("waits")) == ("cancelled", "cancel_requested")
    assert len(engine.containers()) == 1 and "next" not in fleet.results_by_id()

    fleet.cli("cancel", "runs")
    assert verdict(fleet.result("runs")) == ("cancelled", "cancel_requested")
    kept = fleet.result("next")["sandbox"]["container"]["id"]
    assert [container["Id"] for container in engine.containers()] == [kept]
    engine.call("DELETE", f"/containers/{kept}?force=1")


def test_a_reload_grants_the_helper_an_image(engine, fleet):
    flags = [
        flag for flag in engine.flags() if not flag.startswith(("--container", "--allow-image"))
    ]
    config = Config(fleet, allow=["exec"])
    serving = fleet.start(config.flag, *flags)
    assert fleet.ask(shell("true"))["status"] == "rejected"
    config.write(allow=["exec"], container={"image": IMAGE})
    reload(serving)
    assert verdict(fleet.ask(shell("true"))) == ("succeeded", None)


def test_orphans_are_removed_and_a_living_workers_containers_are_not(engine):
    def ids():
        return {container["Id"] for container in engine.containers()}

    with worker(engine, shell("sleep 600")):
        inside(engine, "sleep")
        alive = ids()
        with worker(engine, shell("sleep 600")) as doomed:
            inside(engine, "sleep", 2)
            os.kill(descendants(doomed.pid)[0], signal.SIGKILL)  # Its helper, who would clean up.
        until(lambda: len(inside(engine, "sleep")) == 1, "the orphan's run to end")
        assert len(ids()) == 2
        run(BIN / "runfleet-worker", "once", *engine.flags())
        assert ids() == alive and len(engine.volumes()) == 1
    assert (ids(), engine.volumes()) == (set(), [])  # That worker was killed, but not its helper.


@unsanitized
@only("docker")
def test_gvisor_runs_a_unit_with_its_files_and_mounts(engine, folder):
    if not engine.runsc:
        pytest.skip("runsc is missing; run ops/setup test")
    write_files(folder, {"data/file": "mounted\n"})
    extras = {"mounts": [{"source": f"{folder}/data", "target": "/data"}]}
    script = "uname -r; cat own /data/file"
    request = unit(folder, "kernel", script, {"runtime": "runsc"}, {"own": "own\n"}, extras)
    result = ask(engine, folder, request, flags=[GRANT_ALL, f"--allow-mount={folder}/data"])
    kernel, *files = printed(result)
    assert kernel != os.uname().release and files == ["own", "mounted"]
    assert "mount_identity" in result["sandbox"]["container"]["not_enforced"]
    assert "max_processes" not in result["sandbox"]["limits"]


@contextlib.contextmanager
def bridge(engine, refusals=()):
    """The engine on TCP, and the calls that it got. Each refusal answers one removal instead."""
    calls, refusals = [], list(refusals)

    class Bridge(socketserver.BaseRequestHandler):
        def handle(self):
            calls.append(call := self.request.recv(1 << 16))
            if call.startswith(b"DELETE") and b"/containers/" in call and refusals:
                self.request.sendall(
                    b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % refusals.pop()
                )
                return
            with socket.socket(socket.AF_UNIX) as inner, contextlib.suppress(OSError):
                inner.connect(str(engine.path))
                inner.sendall(call)
                other = {inner: self.request, self.request: inner}
                while ready := select.select(list(other), [], [], PATIENCE)[0]:
                    if not (chunk := ready[0].recv(1 << 16)):
                        return
                    other[ready[0]].sendall(chunk)

    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Bridge)) as port:
        yield f"tcp://127.0.0.1:{port}", calls
    assert refusals == []


@unsanitized
@only("docker")
def test_a_container_may_name_an_engine_on_tcp(engine):
    with bridge(engine) as (url, calls):
        assert printed(execute(engine, shell("echo far"), url=url)) == ["far"]
    assert calls and engine.volumes() == []


@unsanitized
@only("docker")
def test_a_removal_that_the_engine_refuses_is_tried_again_before_the_result(engine):
    with bridge(engine, [500, 409]) as (url, _), worker(engine, shell("true"), url=url) as process:
        assert verdict(next_result(process)) == SUCCEEDED
        assert engine.containers() == []


@pytest.mark.parametrize(
    ("flag", "status", "remedy"),
    [
        ("--strictness=standard", 3, "Start dockerd"),
        ("--docker-url=ssh://host", 2, "unix:///PATH"),
        ("--deny-network=10.0.0.0/33", 2, "is not a range"),
        ("--launcher-socket=socket", 2, "only the native"),
        ("--allow-container=priviliged", 2, "privileged"),
        ("--container={memory: 1.5g, image: a}", 2, "/container/memory"),
    ],
)
def test_a_worker_that_cannot_serve_says_why_at_its_start(folder, flag, status, remedy):
    url = [] if "-url" in flag else [f"--docker-url=unix://{folder}/nobody"]
    done = run(BIN / "runfleet-worker", "once", "--backend=docker", *url, flag, check=False)
    assert done.returncode == status and remedy in done.stderr, done.stderr
