"""Workers that many tests of a module share, and that are asked one request at a time: `Once`
without any server, and `Service` through Kafka. A module imports the fixtures that it uses."""

import contextlib
import itertools
import json
import os
import select
import shutil
import subprocess

import pytest
from conftest import scratch_folder
from engines import IMAGE
from harness import (
    BIN,
    IS_ROOT,
    PATIENCE,
    Fleet,
    as_line,
    checked,
    host_flags,
    schema,
    until,
    verdict,
)
from stores import Blobs, Redis, Watcher, digest

NOBODY = 65534
KINDS = ["unit", "inline", "exec", "code", "tool"]
ALLOW_ALL = "--allow=inline,exec,code,tool"
SUCCEEDED = ("succeeded", None)
INVALID = ("rejected", "invalid_request")
STAGING_FAILED = ("failed", "staging_failed")
UNAVAILABLE = ("rejected", "files_unavailable")
MIB = 1 << 20
# Prints all that is in the workspace, but for the folders of the layout.
SURVEY = """
import hashlib, json, os, stat
found = {}
for top, folders, files in os.walk("."):
    for path in (os.path.join(top, name)[2:] for name in folders + files):
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            found[path] = ["l", os.readlink(path)]
        elif stat.S_ISREG(mode):
            found[path] = ["f", mode & 0o7777, hashlib.sha256(open(path, "rb").read()).hexdigest()]
        elif path not in ("skills", "work", "out", "runs") and top != "./runs":
            found[path] = ["d", mode & 0o7777]
print(json.dumps(found))
"""
numbers = itertools.count()


def shell(script, **fields):
    return {"exec": {"shell": script}, **fields}


def tool(name, **arguments):
    return {"tool": {"name": name, "arguments": arguments}}


def collect(*globs, **options):
    return {"globs": list(globs), **options}


def text_file(path, text="", **fields):
    return {"path": path, "text": text, **fields}


def surveyed(content, mode=0o644):
    """A file, as Asker.survey() shows it."""
    return ["f", mode, digest(content)]


def by_path(result):
    return {file["path"]: file for file in result["files"]}


def new_name():
    return f"name-{next(numbers)}"


def owned_folder(parent):
    """One that runs may write to on every backend."""
    path = parent / new_name()
    path.mkdir()
    if IS_ROOT:
        os.chown(path, NOBODY, NOBODY)
    return path


def write_config(folder, topics):
    schema("policy").validate(topics)
    (folder / "config.yaml").write_text(json.dumps({"topics": topics}))
    return f"--config={folder}/config.yaml"


def hold_against_schemas(request, result):
    """The schema allows what the worker has taken, and describes the output of our own kinds."""
    if verdict(result) != INVALID:
        schema("request").validate(request)
    for kind in {"code", "tool"} & set(request if result["output"] is not None else ()):
        whole = schema("result").schema
        part = {key: whole[key] for key in ("$defs", "properties")}
        part["$ref"] = f"#/$defs/{kind}_output"
        schema("result").evolve(schema=part).validate(result["output"])
    return result


class Asker:
    def must(self, request, **route):
        result = self.ask(request, **route)
        assert verdict(result) == SUCCEEDED, (result["message"], result["stderr"])
        return result

    def stdout(self, script, **fields):
        return self.must(shell(script, **fields))["stdout"]

    def survey(self, **fields):
        request = {"exec": {"argv": ["python3", "-c", SURVEY]}, **fields}
        return json.loads(self.must(request)["stdout"])


class Once(Asker):
    """`backend` is native, rootless, local or an engine of engines.py."""

    def __init__(self, folder, backend="native", flags=(), **policy):
        self.folder = folder
        self.backend = getattr(backend, "name", backend)
        self.log = folder / f"{new_name()}.log"
        program, options = BIN / "runfleet-worker", {}
        flags = [*host_flags(), f"--state-dir={owned_folder(folder)}/state", "--slots=1", *flags]
        if backend == "rootless":
            if not IS_ROOT:
                pytest.skip("the tests themselves run as an ordinary user")
            program = shutil.copy(program, owned_folder(folder))
            options = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            flags.append("--strictness=permissive")
        elif backend == "local":
            flags += ["--backend=local", "--strictness=permissive", "--allow-untrusted-local"]
        elif backend != "native":
            flags += ["--backend=docker", f"--docker-url={backend.url}"]
            policy = {"container": {"image": IMAGE}, "images": [IMAGE], **policy}
        config = write_config(folder, {"runfleet.requests": {"allow": KINDS, **policy}})
        with self.log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen([program, "once", config, *flags], **pipes, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.communicate(timeout=PATIENCE)
        finally:
            self.process.kill()
        assert self.process.returncode == 0, self.log.read_text()

    def send(self, request):
        self.process.stdin.write(as_line(request).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], self.log.read_text()
        line = self.process.stdout.readline()
        assert line, self.log.read_text()
        return checked("result", line)

    def ask(self, request):
        self.send(request)
        return hold_against_schemas(request, self.receive())


class Service(Asker):
    """Follows the results of a fleet, whose workers the test starts."""

    def __init__(self, fleet):
        fleet.create_topics()
        self.fleet = fleet
        self.redis = Redis(fleet.env["RUNFLEET_REDIS_URL"])
        self.blobs = Blobs(self.redis, fleet.name)
        self.requests, self.results, self.unread = {}, {}, b""
        argv = ["kcat", "-qCu", "-b", fleet.env["RUNFLEET_BROKERS"], "-t", fleet.topic("results")]
        self.consumer = subprocess.Popen([*argv, "-Xfetch.wait.max.ms=50"], stdout=subprocess.PIPE)

    def close(self):
        self.consumer.kill()
        self.consumer.communicate()
        self.redis.close()

    def start(self, *flags, **topics):
        """Starts a worker, which also serves these topics with these policies."""
        if topics:
            usual = {"allow": KINDS, "results_topic": self.fleet.topic("results")}
            policies = {self.fleet.topic(name): {**usual, **topics[name]} for name in topics}
            flags = (*flags, write_config(self.fleet.folder, policies))
            self.fleet.cli("topics", "create", "--partitions=1", flags[-1])
        return self.fleet.start(ALLOW_ALL, *flags)

    def send(self, request, key="", **route):
        request = {"run_id": new_name(), **request}
        self.requests[request["run_id"]] = request
        self.fleet.send((key, request), **route)
        return request["run_id"]

    def poll(self):
        while select.select([self.consumer.stdout], [], [], 0.02)[0]:
            chunk = os.read(self.consumer.stdout.fileno(), MIB)
            assert chunk, "kcat has ended"
            *whole, self.unread = (self.unread + chunk).split(b"\n")
            for result in (checked("result", line) for line in whole):
                self.results[result["run_id"]] = result
            if not self.unread:
                break
        return self.results

    def result(self, run_id):
        result = until(lambda: self.poll().get(run_id), f"the result of {run_id}")
        return hold_against_schemas(self.requests[run_id], result)

    def ask(self, request, **route):
        return self.result(self.send(request, **route))

    def hold(self, before, after="", **fields):
        """A run that waits between two scripts until the fleet opens the gate of its id."""
        wait = (
            'echo "$RUNFLEET_RUN_ID" >>/shared/starts; '
            'until [ -e "/shared/$RUNFLEET_RUN_ID" ] || [ -e /shared/all ]; do sleep 0.02; done'
        )
        request = shell(f"{before}\n{wait}\n{after}", mounts=self.fleet.mounts(), **fields)
        run_id = self.send(request)
        until(lambda: run_id in self.fleet.starts() or run_id in self.poll(), "the run's start")
        assert run_id not in self.results, self.results[run_id]
        return run_id

    def watch(self, run_id, tenant="default"):
        return Watcher(self.redis, self.fleet.name, run_id, tenant)

    def events(self, run_id):
        return {each["event"]: each for each in self.fleet.audit() if each.get("run_id") == run_id}


@contextlib.contextmanager
def temporary_folder():
    folder = scratch_folder()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


@contextlib.contextmanager
def serving(stack, partitions=1):
    with (
        temporary_folder() as folder,
        contextlib.closing(Fleet(stack, folder, partitions)) as fleet,
        contextlib.closing(Service(fleet)) as service,
    ):
        yield service


@pytest.fixture(scope="module")
def worker():
    with temporary_folder() as folder, Once(folder) as once:
        yield once


@pytest.fixture(params=["native", "rootless", "local", "podman"])
def backend(request):
    """The module imports the fixture `podman` too."""
    return request.getfixturevalue("podman") if request.param == "podman" else request.param


@pytest.fixture
def own_service(stack):
    """One without a worker, for a test that stops them or sets their limits."""
    with serving(stack) as service:
        yield service
