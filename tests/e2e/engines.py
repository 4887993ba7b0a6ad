"""A Docker and a Podman of the tests' own. Each lives in its own PID, mount, network and cgroup
namespaces: it can reach no registry and no other engine, its cgroups lie beneath the test's, and
nothing of it outlasts its first process.

    def test_it(docker):
        once({"exec": {"shell": "id"}}, flags=[*docker.flags(), "--allow=exec"])
"""

import concurrent.futures
import contextlib
import ctypes
import functools
import http.client
import io
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import pytest
from harness import IS_ROOT, PATIENCE, descendants, lines, run, until, write_files

IMAGE = "localhost/runfleet-test:1"
PROGRAMS = (
    "sh bash perl python3 awk basename cat chmod cp cut date dd dirname echo env false find grep "
    "head id kill ln ls mkdir mkfifo mv printenv printf pwd readlink rm rmdir sed seq setsid "
    "sha256sum sleep sort stat stty tail tee test touch tr true tty uname wc yes"
)
CLONE_NEWNET = 0x40000000
# The private /run and /var/lib hide the socket and the data of any engine that the host has.
ENTER = """
set -e
for cgroup in $CGROUPS; do echo 0 >"$cgroup/cgroup.procs"; done
exec unshare --cgroup --mount --net --pid --fork --kill-child --mount-proc sh -ec '
ip link set lo up
for place in /run /var/lib /opt /etc/docker /etc/cni /dev/shm; do
    test ! -d $place || mount -t tmpfs tmpfs $place
done
umount --recursive /sys/fs/cgroup
mount -t tmpfs tmpfs /sys/fs/cgroup
for name in $HIERARCHIES; do
    place=/sys/fs/cgroup/${name#name=}
    mkdir $place
    case $name in name=*) name=none,$name ;; esac
    mount -t cgroup -o $name cgroup $place
done
"$@" & wait' sh "$@"
"""
started = {}


@functools.cache
def image_files(names=PROGRAMS):
    """A tar of this host's shells, Perl, Python and commonest tools, with their libraries."""
    programs = [Path(shutil.which(name, path="/usr/bin:/bin")) for name in names.split()]
    python = Path("/usr/lib") / Path("/usr/bin/python3").resolve().name
    unwanted = re.compile(r"/(test|config-[^/]*|lib2to3|pydoc_data|distutils|unittest)/")
    files = [path for path in python.rglob("*") if not unwanted.search(str(path))]
    files += [path for base in Path("/usr/lib").glob("*/perl-base") for path in base.rglob("*")]
    files += Path("/usr/lib/locale").glob("C.*/**/*")
    files = files if "python3" in names else []
    modules = [path for path in files if path.suffix == ".so"]
    needed = run("ldd", *programs, *modules, check=False).stdout
    libraries = {Path(path) for path in re.findall(r"(/\S+) \(0x", needed)}

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for name in ("bin", "lib", "lib64"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            tar.addfile(link)
        for path in sorted({*programs, *libraries, *filter(Path.is_file, files)}):
            tar.add(path, "usr/" + str(path).removeprefix("/usr").lstrip("/"))
        users = b"root:x:0:0::/:/bin/sh\napp:x:1234:1234::/:/bin/sh\n"
        passwd = tarfile.TarInfo("etc/passwd")
        passwd.size = len(users)
        tar.addfile(passwd, io.BytesIO(users))
    return archive.getvalue()


def own_cgroups():
    """This process's folder in each hierarchy of cgroup v1."""
    rows = [line.split(":", 2)[1:] for line in lines(Path("/proc/self/cgroup").read_text())]
    return {
        names: Path("/sys/fs/cgroup", names.removeprefix("name="), path.lstrip("/"))
        for names, path in rows
        if names
    }


class Engine:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="runfleet-test.", dir="/var/tmp"))
        self.path = self.folder / "socket"
        self.url = f"unix://{self.path}"
        self.cgroups = []
        self.process = None

    def start(self):
        parents = own_cgroups()
        if not IS_ROOT or "memory" not in parents or not shutil.which(self.program):
            pytest.skip(f"it takes root, cgroup v1 and {self.program}; run ops/setup test")
        for parent in parents.values():
            self.cgroups.append(parent / f"runfleet-test.{secrets.token_hex(4)}")
            self.cgroups[-1].mkdir()
            for name in ("cpuset.cpus", "cpuset.mems"):
                if (parent / name).exists():
                    (self.cgroups[-1] / name).write_text((parent / name).read_text())
        env = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin",
            "HOME": str(self.folder),
            "CGROUPS": " ".join(map(str, self.cgroups)),
            "HIERARCHIES": " ".join(parents),
        }
        argv = ["setpriv", "--pdeathsig=KILL", "sh", "-c", ENTER, "sh", *self.command()]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env, cwd=self.folder
            )
        until(self.answers, self.program)
        self.add_image(IMAGE, image_files())

    def answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(OSError):
            return self.call("GET", "/version")

    def close(self):
        if self.process and self.process.poll() is None:
            os.kill(descendants(self.process.pid)[0], 9)  # Its whole namespace goes with it.
            self.process.wait()
        for cgroup in self.cgroups:
            for folder, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(folder)
        shutil.rmtree(self.folder)

    def call(self, method, path, body=None):
        """Asks the Engine API, and gives the last line of its answer."""
        connection = http.client.HTTPConnection("engine")
        with contextlib.closing(connection):
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(PATIENCE)
            connection.sock.connect(str(self.path))
            is_json = isinstance(body, dict)
            kind = {"Content-Type": "application/json" if is_json else "application/x-tar"}
            connection.request(method, path, json.dumps(body) if is_json else body, kind)
            answer = connection.getresponse()
            text = answer.read().decode()
        assert answer.status < 400, f"{method} {path}: {text}"
        return json.loads(lines(text)[-1]) if text.strip() else None

    def add_image(self, name, files, *changes):
        """`changes` are lines of a Dockerfile, such as "ENV A=b"."""
        query = "".join(f"&changes={quote(change)}" for change in changes)
        self.call("POST", f"/images/create?fromSrc=-&repo={name}{query}", files)

    def containers(self):
        return self.call("GET", "/containers/json?all=1")

    def has_event(self, kind, container):
        filters = quote(json.dumps({"event": [kind], "container": [container]}))
        return self.call("GET", f"/events?since=1&until={time.time():.6f}&filters={filters}")

    def volumes(self):
        return [volume["Name"] for volume in self.call("GET", "/volumes")["Volumes"] or []]

    def flags(self, **options):
        """For a worker whose runs get IMAGE with these options, unless their unit names another.
        They may be root where a writable mount belongs to root, as the tests' folders do."""
        return [
            "--backend=docker",
            f"--docker-url={self.url}",
            f"--container={json.dumps({'image': IMAGE, **options})}",
            f"--allow-image={IMAGE}",
            "--allow-container=user=root",
        ]

    def socket(self):
        """A TCP socket in the engine's network namespace, which is its containers' "host"."""

        def make():
            with open(f"/proc/{self.process.pid}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return socket.socket()

        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            return thread.submit(make).result()


class Docker(Engine):
    name, program = "docker", "dockerd"
    runsc = shutil.which("runsc")

    def command(self):
        # Debian's runsc takes every network namespace of a recent kernel for the host's.
        gvisor = {"runsc": {"path": self.runsc, "runtimeArgs": ["--network=none"]}}
        write_files(self.folder, {"daemon.json": {"runtimes": gvisor if self.runsc else {}}})
        return [
            *("dockerd", "--config-file=daemon.json", f"--host={self.url}"),
            *("--data-root=/var/lib/docker", "--exec-root=/run/docker"),
            *("--iptables=false", "--bridge=none", "--ip-forward=false", "--ip-masq=false"),
            "--exec-opt=native.cgroupdriver=cgroupfs",
        ]


class Podman(Engine):
    name = program = "podman"

    def command(self):
        write_files(
            self.folder,
            {"registries.conf": '[[registry]]\nlocation = "127.0.0.1"\ninsecure = true\n'},
        )
        return [
            *("env", f"CONTAINERS_REGISTRIES_CONF={self.folder}/registries.conf"),
            *("podman", "--root=/var/lib/storage", "--runroot=/run/storage"),
            *("--storage-driver=overlay", "--cgroup-manager=cgroupfs", "--events-backend=none"),
            *("--runtime=crun", "system", "service", "--time=0", self.url),
        ]


@contextlib.contextmanager
def running(kind):
    engine = kind()
    try:
        engine.start()
        yield engine
    finally:
        engine.close()


def shared(kind, request):
    """Each module that imports a fixture has a copy of it, and all of those get one engine."""
    if kind not in started:
        stack = contextlib.ExitStack()
        request.addfinalizer(stack.close)
        started[kind] = stack.enter_context(running(kind))
    return started[kind]


@pytest.fixture(scope="session")
def docker(request):
    return shared(Docker, request)


@pytest.fixture(scope="session")
def podman(request):
    return shared(Podman, request)
