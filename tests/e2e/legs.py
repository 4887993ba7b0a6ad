"""The ways to run a worker that the containment suite covers. A leg prepares its machine, starts
`once` there, and finds the processes of its runs; a new backend is a subclass and a row of LEGS."""

import base64
import contextlib
import json
import os
import re
import secrets
import shlex
from pathlib import Path

import pytest
from harness import IS_ROOT, as_line, checked, descendants, has_cgroups, lines, run, until

SLOTS = 3
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
GATE = "sleep"


class Leg:
    """The shell holds the worker's requests open as descriptor 7, and its results as 8."""

    in_guest = False
    engine_name = None  # That of its fixture in engines.py.
    engine = None
    rootless = False
    enforced_by = "cgroup"
    flags = ""
    budget = "--memory-mb=65536"  # Probes run side by side, and on small machines too.
    leak_runs = 300

    def __init__(self, shell):
        self.shell = shell
        self.name = f"runfleet-test.{secrets.token_hex(4)}"
        self.folder = f"/var/tmp/{self.name}"
        self.cgroups = []  # Made for this leg; the worker starts in them.
        self.pid = None

    def prepare(self):
        """Skips unless the machine can run this leg. Gives what goes before the worker's name."""
        raise NotImplementedError

    def make_cgroup(self, parent):
        self.cgroups.append(f"{parent}/{self.name}")
        self.shell(f"mkdir {self.cgroups[-1]}")
        if self.rootless and self.delegated_files:
            self.shell(f"(cd {self.cgroups[-1]} && chown 65534 . {self.delegated_files})")

    def open(self, units):
        self.prefix = self.prepare()
        archive = run("tar", "-cz", "-C", units, ".").stdout.encode(errors="surrogateescape")
        self.shell(
            f"mkdir -p {self.folder}/units && cd {self.folder} && mkfifo requests results && "
            f"echo {base64.b64encode(archive).decode()} | base64 -d | tar -xzo -C units && "
            f"cp {self.shell.program} . && echo private >host-file && "
            "mkdir secrets && echo first-value >secrets/key && chmod -R a+rX ."
        )
        if self.rootless and (IS_ROOT or self.in_guest):
            self.shell("chown 65534 .")
        self.start()

    def join(self):
        return "".join(f"echo 0 >{cgroup}/cgroup.procs && " for cgroup in self.cgroups)

    def start(self):
        """The worker gets a variable and a descriptor that no run may see."""
        self.pid = self.shell(
            f"(export WORKER_SECRET=hunter2 && {self.join()} exec {self.prefix} ./runfleet-worker "
            f"once --units=units --state-dir=state --slots={SLOTS} {self.budget} "
            f"--secrets-dir=secrets --allow-secret=keeps=key {self.flags}) "
            "<requests >results 2>log 9<host-file & echo $!; exec 7>requests 8<results"
        )

    def stop(self):
        pid, self.pid = self.pid, None
        log = self.shell(f"exec 7>&-; cat <&8; exec 8<&-; wait {pid} && cat log || ! cat log")
        assert "Sanitizer" not in log and "runtime error" not in log, log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            if self.pid:
                self.open_gates(self.gates())
                self.stop()
        finally:
            for cgroup in self.cgroups:
                self.shell(f"find {cgroup} -depth -type d -exec rmdir {{}} +")
            self.shell(f"cd / && rm -rf {self.folder}")

    def send(self, *units, **fields):
        for unit in units:
            self.shell(f"echo '{as_line({'unit': unit, **fields})}' >&7")

    def receive(self):
        """Only one result may be due, as `head` reads ahead."""
        line = self.shell("head -n 1 <&8")
        assert line, self.shell("cat log")
        return checked("result", line)

    def ask(self, unit, **fields):
        """Runs that follow each other get the same slot."""
        self.send(unit, **fields)
        return self.receive()

    def count_successes(self, unit, runs):
        """In parts, as the shell waits only so long for an answer."""
        part = 60 if self.engine_name else runs
        return sum(self.count_part(unit, min(part, runs - done)) for done in range(0, runs, part))

    def count_part(self, unit, runs):
        request = json.dumps({"unit": unit})
        return int(
            self.shell(
                f"(yes '{request}' | head -n {runs} >&7 &); "
                f"""head -n {runs} <&8 | grep -c '"status": *"succeeded"'"""
            )
        )

    def founders(self):
        return [self.pid]

    def processes(self):
        """The name of each process that descends from the founders, by its id."""
        parents, names = {}, {}
        for line in lines(self.shell("cat /proc/[0-9]*/stat 2>/dev/null || true")):
            start, _, rest = line.rpartition(") ")
            pid, _, name = start.partition(" (")
            names[pid], parents[pid] = name, rest.split(" ")[1:2]
        family = self.founders()
        for member in family:
            family += [pid for pid in parents if parents[pid] == [member]]
        return {pid: names[pid] for pid in family}

    def gates(self):
        """A probe waits for the test by sleeping."""
        return {pid for pid, name in self.processes().items() if name == GATE}

    def hold(self, unit):
        """Starts a probe, and gives its gate once it waits there."""
        before = self.gates()
        self.send(unit)
        return until(lambda: self.gates() - before, f"{unit} to reach its gate")

    def open_gates(self, gates):
        if gates:
            self.shell(f"kill {' '.join(gates)}")

    @contextlib.contextmanager
    def short_of_memory(self):
        """The worker and its runs together may take 40 MB more than they have."""
        if self.in_guest:
            used, limits, most = "memory.current", ["memory.max"], "max"
        else:
            used, most = "memory.usage_in_bytes", "-1"
            limits = ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"]

        def write(amount, files):
            for file in (f"{self.cgroups[0]}/{name}" for name in files):
                self.shell(f"test ! -e {file} || echo {amount} >{file}")

        write(int(self.shell(f"cat {self.cgroups[0]}/{used}")) + (40 << 20), limits)
        try:
            yield
        finally:
            write(most, reversed(limits))

    def cgroups_beneath(self):
        return lines(self.shell(f"find {' '.join(self.cgroups)} -type d")) if self.cgroups else []

    def census(self):
        """All that runs could leak."""
        family = sorted(self.processes())
        descriptors = " ".join(f"/proc/{pid}/fd" for pid in family)
        mounts = " ".join(f"/proc/{pid}/mountinfo" for pid in family)
        return {
            "processes": family,
            "descriptors": self.shell(f"ls {descriptors} 2>/dev/null | wc -l"),
            "mounts": self.shell(f"grep -c . {mounts}"),
            "cgroups": sorted(self.cgroups_beneath()),
            "files": self.shell("find state"),
        }


class V1(Leg):
    delegated_files = "cgroup.procs tasks"
    leak_runs = 10_000

    def prepare(self):
        if not IS_ROOT:
            pytest.skip("only root can give a worker v1 cgroups of its own")
        own = {}
        for line in lines(Path("/proc/self/cgroup").read_text()):
            _, controllers, path = line.split(":", 2)
            own |= {name: f"/sys/fs/cgroup/{name}{path}" for name in controllers.split(",")}
        parents = [own.get(name) for name in ("memory", "cpu", "pids")]
        if not all(parent and Path(parent, "tasks").exists() for parent in parents):
            pytest.skip("this host has no cgroup v1 with memory, cpu and pids")
        for parent in parents:
            self.make_cgroup(parent)
        return AS_NOBODY if self.rootless else ""


class V1Rootless(V1):
    rootless = True
    leak_runs = 300


class Rlimits(Leg):
    """An ordinary user who has no cgroup."""

    rootless = True
    enforced_by = "rlimits"
    flags = "--strictness=permissive"

    def prepare(self):
        if not IS_ROOT and has_cgroups():
            pytest.skip("this user has a cgroup, so rlimits are not used")
        return AS_NOBODY if IS_ROOT else ""


class V2(Leg):
    """As a systemd service with Delegate=yes."""

    in_guest = True
    delegated_files = "cgroup.procs cgroup.subtree_control cgroup.threads"
    leak_runs = 10

    def prepare(self):
        self.make_cgroup("/sys/fs/cgroup")
        return AS_NOBODY if self.rootless else ""


class V2Rootless(V2):
    rootless = True


class V2Container(V2):
    """In a cgroup namespace whose root also holds the shell that starts the worker. That starts it
    twice, as a restart does, and the cgroups are mounted on a path with a space."""

    def prepare(self):
        super().prepare()
        entry = (
            'mkdir -p "/run/c groups" && umount /sys/fs/cgroup && '
            'mount -t cgroup2 cgroup "/run/c groups" && "$@" </dev/null && "$@"; exit'
        )
        return f"unshare --cgroup --mount sh -c '{entry}' sh"


class V2Shared(V2):
    """As in a terminal: the shell that starts the worker is in the same cgroup."""

    def prepare(self):
        super().prepare()
        return """sh -c '"$@"; exit' sh"""


class Sidecar(V1Rootless):
    """The worker has neither privilege nor a say in cgroups; a sidecar of root's has both."""

    flags = "--launcher-socket=socket"
    delegated_files = None

    def start(self):
        self.sidecar = self.shell(
            f"mkdir state && chown 65534 state && touch sidecar-log; ({self.join()} exec "
            f"./runfleet-worker sidecar {self.flags} --state-dir=state --allow-peer=65534) "
            ">sidecar-log 2>&1 & echo $!"
        )
        until(lambda: "listening" in self.shell("cat sidecar-log"), "the sidecar")
        super().start()

    def founders(self):
        return [self.pid, self.sidecar]

    def stop(self):
        try:
            super().stop()
        finally:
            self.shell(f"kill {self.sidecar}; wait {self.sidecar} || ! cat sidecar-log")


class InDocker(Leg):
    """The runs descend from an engine of the tests' own, which the caller sets."""

    engine_name = "docker"
    leak_runs = int(os.environ.get("CONTAINER_LEAK_RUNS", "3"))

    def prepare(self):
        self.flags = shlex.join(self.engine.flags())
        return ""

    def founders(self):
        return [self.pid, str(self.engine.process.pid)]

    def cgroups_beneath(self):
        """Those of containers."""
        return [str(path) for top in self.engine.cgroups for path in top.glob(f"*/*{'?' * 64}")]

    def census(self):
        """An engine's own processes, descriptors and mounts come and go, and do not count."""
        worker = [self.pid, *map(str, descendants(self.pid))]
        mounts = Path(f"/proc/{self.engine.process.pid}/mountinfo").read_text()
        return {
            "processes": sorted(worker),
            "descriptors": [len(os.listdir(f"/proc/{pid}/fd")) for pid in sorted(worker)],
            "guests": [name for name in self.processes().values() if name == "runfleet-guest"],
            "mounts": [line for line in lines(mounts) if re.search("[0-9a-f]{64}|netns/", line)],
            "cgroups": self.cgroups_beneath(),
            "containers": self.engine.containers(),
            "volumes": self.engine.volumes(),
            "files": self.shell("find state"),
        }


class InPodman(InDocker):
    engine_name = "podman"


LEGS = {
    "v1": V1,
    "v1-rootless": V1Rootless,
    "sidecar": Sidecar,
    "rlimits": Rlimits,
    "v2": V2,
    "v2-rootless": V2Rootless,
    "docker": InDocker,
    "podman": InPodman,
}
