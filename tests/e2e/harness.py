"""Drives the programs from outside. Records travel through kcat, which shares no code with them."""

import contextlib
import functools
import itertools
import json
import os
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import jsonschema

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("STACK_BIN", ROOT / "build/bin"))
IS_ROOT = os.geteuid() == 0
PATIENCE = 60
BROKERS = ("kafka", "kafka2", "kafka3")  # Of a cluster. The node ids are 1, 2 and 3.
TOPICS = (
    *("requests", "results", "audit", "dead", "units", "control", "epoch"),
    *("deferred", "delayed", "pauses", "schedules"),
)
FREEFORM = "contract://freeform"
fleet_numbers = itertools.count()


def run(*argv, stdin="", check=True, **options):
    """Runs a program to its end. Text that is not UTF-8 passes through as surrogates."""
    done = subprocess.run(
        [str(part) for part in argv],
        input=stdin.encode(errors="surrogateescape") if isinstance(stdin, str) else stdin,
        capture_output=True,
        timeout=2 * PATIENCE,
        check=False,
        **options,
    )
    done.stdout = done.stdout.decode(errors="surrogateescape")
    done.stderr = done.stderr.decode(errors="replace")
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, f"{argv}: {done.returncode}: {done.stderr}"
    return done


def runfleet(*arguments, **options):
    return run(BIN / "runfleet", *arguments, **options)


def lines(text):
    """Only LF ends a line; str.splitlines() knows more."""
    return [line for line in text.split("\n") if line]


def rows(text):
    return [json.loads(line) for line in lines(text)]


def until(condition, what, seconds=PATIENCE):
    """A look that takes long, as one that starts a program does, is made more rarely as the wait
    goes on."""
    began = time.monotonic()
    while True:
        looked = time.monotonic()
        if value := condition():
            return value
        now = time.monotonic()
        assert now < began + seconds, f"waited {seconds} s for {what}"
        time.sleep(max(0.03, min((now - began) / 4, 10 * (now - looked), 0.3)))


@functools.cache
def schema(name):
    document = json.loads((ROOT / f"schemas/{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(document)
    return jsonschema.Draft202012Validator(document)


@functools.lru_cache(maxsize=4096)
def validate(name, text):
    """A wait reads the same records at every look, and validating one takes a millisecond."""
    schema(name).validate(json.loads(text))


def checked(name, text):
    """Every record that a test reads is held against its schema."""
    validate(name, text)
    return json.loads(text)


@contextlib.contextmanager
def dead_address(silent=False):
    """A loopback port of our own that refuses connections, or takes them and says nothing."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        if silent:
            holder.listen()
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)


def write_unit(units, name, command, files=None, extras=None, **fields):
    """Writes a wrapped-command unit. A string is a shell command."""
    argv = ["sh", "-c", command, "sh"] if isinstance(command, str) else command
    manifest = {
        "unit_id": name,
        "onboarding_mode": "wrapped_command",
        "artifact_source": {"ref": argv[0]},
        "run_config": {"command": argv, **fields.pop("run_config", {})},
        "input_mode": "json_stdin",
        "output_mode": "json_stdout",
        "input_contract_ref": FREEFORM,
        "output_contract_ref": FREEFORM,
        "metadata": {"runfleet": extras or {}},
        **fields,
    }
    folder = units / f"{name}-{manifest.get('version', 1)}"
    write_files(folder, {"unit.json": manifest, **(files or {})})
    return folder


def as_line(request):
    return request if isinstance(request, str) else json.dumps(request)


@functools.cache
def has_cgroups():
    request = as_line({"exec": {"argv": ["true"]}})
    done = run(BIN / "runfleet-worker", "once", "--allow=exec", stdin=request)
    return "--strictness permissive" not in done.stdout


def host_flags():
    return [] if has_cgroups() else ["--strictness=permissive"]


def once_text(*requests, flags=(), **options):
    text = "".join(as_line(request) + "\n" for request in requests)
    return run(BIN / "runfleet-worker", "once", *host_flags(), *flags, stdin=text, **options).stdout


def once(*requests, flags=("--allow=exec,inline",), **options):
    """Gives the result of one request, or the list of several."""
    text = once_text(*requests, flags=flags, **options)
    results = [checked("result", line) for line in lines(text)]
    assert len(results) == len(requests)
    return results if len(requests) > 1 else results[0]


def verdict(result):
    return result["status"], result["reason"]


def descendants(pid):
    found = []
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in map(int, (task / "children").read_text().split()):
                found += [child, *descendants(child)]
    return found


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class Stack:
    def __init__(self, folder):
        self.folder = folder
        self.env = {}
        self.admin_process = None

    def control(self, *words):
        run(ROOT / "ops/stack", words[0], self.folder, *words[1:])

    def up(self, *flags):
        subprocess.run([ROOT / "ops/stack", "fetch"], check=True)  # A download has no time limit.
        self.control("up", *flags)
        exports = lines((self.folder / "env").read_text())
        self.env = dict(line.removeprefix("export ").split("=", 1) for line in exports)

    def down(self):
        if self.admin_process:
            self.admin_process.kill()
            self.admin_process.communicate()
            self.admin_process = None
        self.control("down")

    @contextlib.contextmanager
    def without(self, server):
        self.control("kill", server)
        try:
            yield
        finally:
            self.control("start", server)

    def pid(self, server):
        return int((self.folder / f"{server}.pid").read_text().split()[0])

    @contextlib.contextmanager
    def frozen(self, server):
        pid = self.pid(server)
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def redis(self, *command):
        return run("redis-cli", "-u", self.env["RUNFLEET_REDIS_URL"], *command).stdout.strip()

    def kcat(self, *arguments, **options):
        return run("kcat", "-q", "-b", self.env["RUNFLEET_BROKERS"], *arguments, **options).stdout

    def delete_topics(self, topics):
        """One DeleteTopics request, of version 1. Gives the answer."""
        host, port = self.env["RUNFLEET_BROKERS"].split(",")[0].split(":")
        names = b"".join(struct.pack(">h", len(topic)) + topic.encode() for topic in topics)
        request = struct.pack(f">hhihi{len(names)}si", 20, 1, 0, 0, len(topics), names, 30_000)
        with socket.create_connection((host, int(port)), PATIENCE) as broker:
            broker.sendall(struct.pack(">i", len(request)) + request)
            with broker.makefile("rb") as stream:
                return stream.read(int.from_bytes(stream.read(4)))

    def delete_topic(self, topic):
        answer = self.delete_topics([topic])
        assert answer.endswith(topic.encode() + bytes(2)), answer

    def java(self, source, *arguments):
        """Starts one of the tests' Java programs, which talk in lines."""
        jars = run(ROOT / "ops/stack", "jars").stdout.strip()
        argv = [
            *("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmn16m", "-cp", f"{jars}/*"),
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
            *(Path(__file__).with_name(source), self.env["RUNFLEET_BROKERS"], *arguments),
        ]
        return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def admin(self, *words):
        """What kcat cannot do, through Kafka's own Java client, which starts once."""
        self.admin_process = self.admin_process or self.java("Admin.java")
        print(*words, file=self.admin_process.stdin, flush=True)
        outcome, _, value = self.admin_process.stdout.readline().partition(" ")
        assert outcome == "done", f"{words}: {value}"
        return value.strip()


class Worker:
    def __init__(self, fleet, flags, env):
        self.name = f"worker-{len(fleet.workers)}"
        self.log_path = fleet.folder / f"{self.name}.log"
        argv = [
            fleet.program,
            *host_flags(),
            f"--audit-key={fleet.key}",
            f"--units={fleet.units}",
            f"--allow-mount={fleet.shared}:rw",
            f"--state-dir={fleet.folder}/state",
            f"--worker-name={self.name}",
            "-Xsession.timeout.ms=3000",
            "-Xheartbeat.interval.ms=200",
            "-Xauto.commit.interval.ms=200",
            *flags,
        ]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env={**fleet.env, **env}
            )

    def log(self):
        return self.log_path.read_text(errors="replace")

    def await_log(self, text):
        until(lambda: text in self.log() or self.process.poll() is not None, f"the log {text!r}")
        assert text in self.log(), self.log()
        return self.log()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log()

    def kill(self):
        family = descendants(self.process.pid)
        self.process.kill()
        self.process.wait()
        until(lambda: not any(map(is_alive, family)), "the worker's processes to end")


class Fleet:
    """Topics, a group and Redis keys that no other test shares. Runs that must be watched or held
    up use the folder `shared`, which they see as /shared."""

    def __init__(self, stack, folder, partitions=1):
        self.stack = stack
        self.folder = folder
        self.name = f"fleet{next(fleet_numbers)}"
        self.env = {**os.environ, **stack.env, "RUNFLEET_FLEET": self.name}
        self.env["XDG_STATE_HOME"] = str(folder / "user-state")
        self.units = folder / "units"
        self.shared = folder / "shared"
        self.key = folder / "audit.key"
        self.program = BIN / "runfleet-worker"
        self.workers = []
        self.partitions = partitions
        self.has_topics = False
        self.units.mkdir()
        self.shared.mkdir()
        runfleet("keygen", self.key)

    def create_topics(self):
        if not self.has_topics:
            runfleet("topics", "create", f"--partitions={self.partitions}", env=self.env)
        self.has_topics = True

    def delete_topics(self):
        """Every client lists all topics as it connects, so old ones slow later tests down."""
        if self.has_topics:
            self.stack.delete_topics([self.topic(name) for name in TOPICS])

    def cli(self, *arguments, **options):
        self.create_topics()
        return runfleet(*arguments, env=self.env, **options)

    def mounts(self):
        return [{"source": str(self.shared), "target": "/shared", "writable": True}]

    def unit(self, name, command, side_effect=False, extras=None, **fields):
        extras = {"mounts": self.mounts(), **(extras or {})}
        return write_unit(
            self.units, name, command, extras=extras, side_effect=side_effect, **fields
        )

    def gated_unit(self, name, **fields):
        """Notes its start in `starts`, then waits until its gate or the gate "all" is opened."""
        script = (
            'echo "$RUNFLEET_RUN_ID" >>/shared/starts; '
            'until [ -e "/shared/$RUNFLEET_RUN_ID" ] || [ -e /shared/all ]; do sleep 0.02; done; '
            'echo "{\\"attempt\\": $RUNFLEET_ATTEMPT}"'
        )
        return self.unit(name, script, **fields)

    def starts(self):
        path = self.shared / "starts"
        return lines(path.read_text()) if path.exists() else []

    def await_starts(self, count):
        until(lambda: len(self.starts()) >= count, f"{count} starts")
        return self.starts()

    def open_gate(self, name="all"):
        (self.shared / name).touch()

    def start(self, *flags, wait=True, env=None):
        self.create_topics()
        worker = Worker(self, flags, env or {})
        self.workers.append(worker)
        if wait:
            worker.await_log("took ")
        return worker

    def redis_user(self, *rules):
        """Lets the fleet's own user do all but what `rules` deny. Gives the flag to log in."""
        self.stack.redis("ACL", "SETUSER", self.name, "on", ">word", "~*", "+@all", *rules)
        return "--redis-url=" + self.env["RUNFLEET_REDIS_URL"].replace("//", f"//{self.name}:word@")

    def topic(self, name):
        return name if "." in name else f"{self.name}.{name}"

    def send(self, *requests, topic="requests", partition=0, options=()):
        """A request may be a pair of key and value."""
        self.create_topics()
        pairs = [each if isinstance(each, tuple) else ("", each) for each in requests]
        text = "".join(f"{key}\x1f{as_line(value)}\x1e" for key, value in pairs)
        where = ("-t", self.topic(topic), "-p", partition)
        self.stack.kcat("-P", *where, "-Z", "-K\x1f", "-D\x1e", *options, stdin=text)

    def read(self, topic, form="%s\x1e"):
        arguments = ("-C", "-e", "-Xfetch.wait.max.ms=5", "-t", self.topic(topic), "-f", form)
        return self.stack.kcat(*arguments).split("\x1e")[:-1]

    def await_records(self, topic, count, form="%s\x1e"):
        def enough():
            records = self.read(topic, form)
            return records if len(records) >= count else None

        return until(enough, f"{count} records on {topic}") if count else self.read(topic, form)

    def results(self, count=0, topic="results"):
        return [checked("result", text) for text in self.await_records(topic, count)]

    def newest_result(self, count):
        """The topic's partitions are read in no order."""
        return max(self.results(count), key=lambda result: result["finished_at"])

    def results_by_id(self, count=0):
        return {result["run_id"]: result for result in self.results(count)}

    def result(self, run_id):
        return until(lambda: self.results_by_id().get(run_id), f"the result of {run_id}")

    def ask(self, request, *flags):
        done = self.cli("submit", "--file=-", "--wait", *flags, stdin=as_line(request), check=False)
        assert done.stdout, done.stderr
        return checked("result", done.stdout)

    def audit(self, event=None):
        records = [checked("audit", text) for text in self.read("audit")]
        return [record for record in records if event in (None, record["event"])]

    def verify(self, *flags, **options):
        done = self.cli("audit", "verify", f"--key={self.key}.pub", *flags, check=False, **options)
        report = json.loads(done.stdout)
        assert done.returncode == (0 if report["verified"] else 1)
        return report

    def stop_workers(self):
        self.open_gate()
        for worker in [each for each in self.workers if each.process.poll() is None]:
            worker.process.send_signal(signal.SIGCONT)
            worker.stop()

    def close(self):
        try:
            self.stop_workers()
        finally:
            for worker in self.workers:
                if worker.process.poll() is None:
                    worker.kill()
                print(f"--- {worker.name}\n{worker.log()}")
        for worker in self.workers:
            assert "Sanitizer" not in worker.log() and "runtime error" not in worker.log()
