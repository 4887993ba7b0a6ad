"""`runfleet workspace`, `exec` and `blob`, and what `submit` does with files and large values."""

import base64
import filecmp
import hashlib
import json
import os
import random
import shutil
import signal
import subprocess
import tarfile
import uuid

import pytest
from conftest import scratch_folder
from harness import BIN, Fleet, checked, dead_address, rows, run, runfleet, until, write_files
from machines import is_sanitized
from test_cli import on_terminal

MB = 1 << 20


@pytest.fixture(scope="module")
def served(stack):
    """One worker for all the tests that do it no harm."""
    members = Fleet(stack, scratch_folder())
    members.unit("echo", ["cat"])
    members.unit("inputs", 'printf \'{"text": "%s"}\' "$(cat work/inputs/*)"')
    members.start("--allow=exec,tool")
    yield members
    members.close()
    shutil.rmtree(members.folder)


@pytest.fixture
def name():
    return uuid.uuid4().hex


def workspace(fleet, *arguments, **options):
    return rows(fleet.cli("workspace", *arguments, **options).stdout)


def failure(fleet, *arguments, **options):
    done = fleet.cli(*arguments, check=False, **options)
    return done.returncode, done.stderr


def without_redis(fleet):
    return {key: value for key, value in fleet.env.items() if key != "RUNFLEET_REDIS_URL"}


def raw(text):
    return text.encode(errors="surrogateescape")


def contents(top):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.stat().st_mode & 0o777, path.is_file() and path.read_bytes()

    return {str(path.relative_to(top)): describe(path) for path in top.rglob("*")}


def head_key(fleet, name):
    return fleet.stack.redis("KEYS", f"{fleet.name}:workspace:*:{name}")


def test_a_coding_agent_fixes_a_bug_across_the_death_of_its_worker(fleet):
    repository = fleet.folder / "repository"
    files = {
        "add.c": "int add(int a, int b)\n{\n    return a - b;\n}\n",
        "test.c": "int add(int, int);\nint main(void) { return add(2, 3) != 5; }\n",
        "Makefile": "check: test\n\t./test\ntest: test.o add.o\n",
        ".gitignore": "*.o\n/test\n",
    }
    write_files(repository, files)
    first = fleet.start("--allow=exec,tool")
    workspace(fleet, "put", "job", repository)
    [made] = workspace(fleet, "git-init", "job")
    status, errors = failure(fleet, "exec", "--workspace=job", "--", "make", "check")
    assert status == 2 and "check] Error 1" in errors

    patch = {"file_path": "add.c", "from_line": 3, "to_line": 3, "content": "    return a + b;"}
    patched = fleet.ask({"workspace": "job", "tool": {"name": "patch_file", "arguments": patch}})
    assert (patched["status"], patched["worker"]) == ("succeeded", first.name)
    first.kill()
    shutil.rmtree(fleet.folder / "state")
    fleet.start("--allow=exec,tool")

    rebuilt = fleet.cli("workspace", "exec", "job", "--", "make", "check").stdout
    assert "add.c" in rebuilt and "test.c" not in rebuilt
    fleet.cli("exec", "-w", "job", "--layout", "--", "sh", "-c", "git diff >out/fix.diff")
    fleet.cli("workspace", "get", "job", "out/fix.diff", fleet.folder)
    run("git", "apply", fleet.folder / "fix.diff", cwd=repository)
    assert (repository / "add.c").read_text() == files["add.c"].replace("a - b", "a + b")
    assert workspace(fleet, "git-init", "job")[0]["commit"] == made["commit"]


def test_odd_files_survive_the_round_trip_as_files_and_as_a_tar(served, folder, name):
    source = folder / "source"
    long = "n" * 200
    texts = {"with space/é ü 漢": "a", f"{long}/{long}": "b", "empty": "", "a\nb": "c", "-": "a"}
    write_files(source, {**texts, "run.sh": "#!/bin/sh\n", "a..b": "d", os.fsdecode(b"\xff"): "e"})
    (source / "binary").write_bytes(random.Random(1).randbytes(MB + 1))
    (source / "binary").chmod(0o600)
    (source / "empty folder").mkdir(0o750)
    (source / "with space/link").symlink_to(f"../{long}/{long}")
    (source / long).chmod(0o555)

    workspace(served, "put", name, source)
    served.cli("workspace", "get", name, folder / "deep/copy")
    served.cli("workspace", "get", name, folder / "deep/copy")
    assert contents(folder / "deep/copy") == contents(source)

    served.cli("workspace", "get", name, "--tar", folder / "all.tar")
    (folder / "unpacked").mkdir()
    run("tar", "-xpf", folder / "all.tar", "-C", folder / "unpacked")
    assert contents(folder / "unpacked") == contents(source)
    piped = served.cli("workspace", "get", name, "--tar", "-").stdout
    assert raw(piped) == (folder / "all.tar").read_bytes()
    with tarfile.open(folder / "all.tar") as archive:
        assert set(archive.getnames()) == set(contents(source))

    listed = {row["path"]: row for row in workspace(served, "list", name)}
    assert (listed["binary"]["mode"], listed["binary"]["size_bytes"]) == ("600", MB + 1)
    for top in (source, folder / "deep/copy", folder / "unpacked"):
        (top / long).chmod(0o755)


def test_put_and_get_take_single_files_and_parts(served, folder, name):
    write_files(folder, {"a.txt": "A", "tree/b.txt": "B"})
    workspace(served, "put", name, folder / "a.txt")
    workspace(served, "put", name, folder / "a.txt", "docs/")
    workspace(served, "put", name, folder / "tree", "docs")
    [row] = workspace(served, "put", name, "-", "docs/c.txt", stdin="C")
    assert (row["revision"], row["bytes"]) == (4, 4)
    assert name in served.read("requests", "%k\x1e")

    assert served.cli("workspace", "get", name, "docs/c.txt", "-").stdout == "C"
    served.cli("workspace", "get", name, "docs", folder / "part")
    served.cli("workspace", "get", name, "a.txt", folder / "part/renamed")
    assert {path.name: path.read_text() for path in (folder / "part").iterdir()} == {
        "a.txt": "A",
        "b.txt": "B",
        "c.txt": "C",
        "renamed": "A",
    }
    status, errors = failure(served, "workspace", "get", name, "nothing", folder)
    assert status == 1 and "there is no nothing" in errors


def test_put_sends_only_what_redis_lacks(served, folder, name):
    def bytes_received():
        stats = served.stack.redis("INFO", "stats")
        return int(stats.partition("total_net_input_bytes:")[2].split()[0])

    (folder / "large").write_bytes(os.urandom(4 * MB))
    workspace(served, "put", name, folder)
    (folder / "small").write_text("new")
    before = bytes_received()
    [row] = workspace(served, "put", name, folder)
    assert row["entries"] == 2 and bytes_received() - before < MB


def test_a_stale_product_that_is_put_is_made_anew(served, folder, name):
    files = {
        "Makefile": "app: main.o vendor.a\n\tcat $^ >$@\nmain.o: main.c\n\tcp $< $@\n",
        "main.c": "edited",
        "main.o": "stale",
        "app": "\x7fELF stale",
        "vendor.a": " once",
    }
    write_files(folder, files)
    make = ["exec", "-w", name, "--", "sh", "-c", "make -s && cat app"]
    workspace(served, "put", name, folder)
    assert served.cli(*make).stdout == "edited once"
    write_files(folder, {"vendor.a": " twice"})
    workspace(served, "put", name, folder / "vendor.a")
    assert served.cli(*make).stdout == "edited twice"


def test_put_leaves_out_credentials_and_what_is_excluded(served, folder, name):
    write_files(folder, dict.fromkeys(["a.c", "sub/a.o", "sub/.env", "build/x", "sub/build/x"], ""))
    write_files(folder, dict.fromkeys([".env.local", ".env.test.local", ".pgpass"], ""))
    done = served.cli("workspace", "put", name, folder, "--exclude=*.o", "--exclude=./build")
    assert "sub/.env is left out" in done.stderr
    paths = [row["path"] for row in workspace(served, "list", name)]
    assert paths == ["a.c", "sub", "sub/build", "sub/build/x"]
    workspace(served, "put", name, folder, "--with-credentials")
    assert "sub/.env" in [row["path"] for row in workspace(served, "list", name)]


@pytest.mark.parametrize("path", ["../up", "/absolute", "a/../../up"])
def test_a_path_that_leaves_is_refused_both_ways(served, folder, path):
    (folder / "file").touch()
    for arguments in (["put", "w", folder / "file", path], ["get", "w", path, folder]):
        status, errors = failure(served, "workspace", *arguments)
        assert status == 2 and "does not name something in the workspace" in errors


def test_links_that_leave_are_refused_on_the_users_machine(served, folder, name):
    outside, target = folder / "outside", folder / "target"
    write_files(folder, {"outside/kept": "kept", "source/file": ""})
    (folder / "source/link").symlink_to("../outside")
    status, errors = failure(served, "workspace", "put", name, folder / "source")
    assert status == 1 and "would leave the workspace" in errors

    script = f"""mkdir d; echo new >d/kept; echo new >kept; ln -s .. d/top
        ln -s {outside} absolute; ln -s ../outside up; ln -s d/top/.. around"""
    served.cli("exec", "-w", name, "--", "sh", "-c", script)
    target.mkdir()
    (target / "kept").symlink_to(outside / "kept")
    status, errors = failure(served, "workspace", "get", name, target)
    assert status == 1 and errors.count("is refused") == 3
    assert set(contents(target)) == {"d", "d/kept", "d/top", "kept"}
    assert failure(served, "workspace", "get", name, "--tar", folder / "all.tar")[0] == 1
    with tarfile.open(folder / "all.tar") as archive:
        assert set(archive.getnames()) == set(contents(target))
    assert "d/top" not in errors.replace("d/top/..", "")
    assert "link top is refused" in failure(served, "workspace", "get", name, "d", folder / "d")[1]

    shutil.rmtree(target / "d")
    (target / "d").symlink_to(outside)
    collecting = ["exec", "-w", name, "--collect=d/kept", f"--output-dir={target}", "--", "true"]
    for arguments in (["workspace", "get", name, target], collecting):
        status, errors = failure(served, *arguments)
        assert status != 0 and "a link or a file is where it needs a folder" in errors
    assert contents(outside) == {"kept": (0o644, b"kept")}


@pytest.mark.parametrize("path", ["../escaped", "link/escaped"])
def test_get_refuses_a_listing_that_leaves(served, folder, name, path):
    [blob] = rows(served.cli("blob", "put", "-", stdin="x").stdout)
    listing = f"runfleet-listing-1\nl 511 0 0 4 2\nlink..f 420 1 0 {len(path)} 64\n{path}"
    [stored] = rows(served.cli("blob", "put", "-", stdin=listing + blob["blob"]).stdout)
    workspace(served, "create", name)
    served.stack.redis("HSET", head_key(served, name), "listing", stored["blob"])
    status, errors = failure(served, "workspace", "get", name, folder / "target")
    served.cli("workspace", "delete", name)
    assert status == 1 and path in errors
    assert contents(folder) == {}


def test_collected_paths_that_leave_are_not_written(fleet):
    argv = [BIN / "runfleet", "submit", "u", "--wait", f"--output-dir={fleet.folder}/deep/target"]
    fleet.create_topics()
    with subprocess.Popen(argv, env=fleet.env, stdout=-1, stderr=-1, text=True) as waiting:
        [request] = fleet.await_records("requests", 1)
        paths = ["../up", str(fleet.folder / "deep/absolute"), "fine"]
        result = {
            "run_id": json.loads(request)["run_id"],
            "status": "succeeded",
            "source": {"topic": fleet.topic("requests"), "partition": 0, "offset": 0},
            "files": [{"path": path, "text": "x", "mode": "644"} for path in paths],
        }
        fleet.send(result, topic="results")
        _, errors = waiting.communicate()
    assert waiting.returncode == 1 and errors.count("is not written") == 2
    assert set(contents(fleet.folder / "deep")) == {"target", "target/fine"}


def test_a_workspace_is_made_touched_listed_and_deleted_on_the_record(fleet):
    key = f"--audit-key={fleet.key}"
    [made] = workspace(fleet, "create", "my é", "--hours=1", key)
    [again] = workspace(fleet, "create", "my é", key)
    [touched] = workspace(fleet, "touch", "my é", "--hours=2")
    assert (made["created"], again["created"]) == (True, False)
    assert touched["expires_at"] > again["expires_at"] >= made["expires_at"]
    workspace(fleet, "create", "theirs", "--tenant=other")
    assert [row["name"] for row in workspace(fleet, "list")] == ["my é", "theirs"]
    assert [row["name"] for row in workspace(fleet, "list", "--tenant=other")] == ["theirs"]
    assert "has no files" in fleet.cli("workspace", "get", "my é", fleet.folder / "x").stderr

    workspace(fleet, "delete", "my é", key)
    for command in ("touch", "delete", "list"):
        status, errors = failure(fleet, "workspace", command, "my é")
        assert status == 1 and "has no workspace my é" in errors
    events = sorted(record["event"] for record in fleet.audit() if "workspace" in record)
    assert events == ["workspace_created", "workspace_deleted"]
    assert fleet.verify()["verified"]


def test_an_expired_workspace_is_called_that_until_it_is_made_afresh(served, folder, name):
    workspace(served, "put", name, "-", "file", stdin="old")
    served.stack.redis("HSET", head_key(served, name), "expires_at", 1)
    for arguments in (["get", name, folder], ["touch", name], ["put", name, "-", "file"]):
        status, errors = failure(served, "workspace", *arguments)
        assert status == 1 and "expired" in errors
    assert failure(served, "exec", "-w", name, "--", "true")[0] == 125
    assert {row["name"]: row["state"] for row in workspace(served, "list")}[name] == "expired"

    assert workspace(served, "create", name)[0]["created"]
    [row] = workspace(served, "git-init", name)
    assert served.cli("exec", "-w", name, "--", "git", "log", "--format=%H %s").stdout == (
        f"{row['commit']} Initial commit\n"
    )


def test_put_needs_only_tools_and_a_pinned_workspace_does_not_pass_for_empty(fleet):
    pinned = fleet.folder / "pinned"
    write_files(fleet.folder, {"pinned/old": "", "source/new": "new"})
    topic = fleet.topic("agents")
    policy = {"tenant": "agents", "allow": ["tool"], "pinned_workspaces": {"pin": str(pinned)}}
    policy["results_topic"] = fleet.topic("results")
    fleet.cli("topics", "create", "--partitions=1", f"--topics={json.dumps({topic: policy})}")
    fleet.start(f"--topics={json.dumps({topic: policy})}")
    status, errors = failure(fleet, "workspace", "put", "w", fleet.folder / "source")
    assert status == 1 and "--allow exec" in errors

    fleet.env["RUNFLEET_TOPIC"] = topic
    status, errors = failure(fleet, "workspace", "put", "w", fleet.folder / "source")
    assert status == 1 and "give --tenant agents" in errors
    fleet.env["RUNFLEET_TENANT"] = "agents"
    assert workspace(fleet, "put", "w", fleet.folder / "source")[0]["entries"] == 1
    assert len(workspace(fleet, "git-init", "w")[0]["commit"]) == 40

    workspace(fleet, "put", "pin", fleet.folder / "source")
    assert (pinned / "new").read_text() == "new"
    status, errors = failure(fleet, "workspace", "get", "pin", fleet.folder / "copy")
    assert status == 1 and "is pinned" in errors


@pytest.mark.parametrize(
    ("arguments", "status", "hint"),
    [
        (["--", "sh", "-c", "exit 42"], 42, ""),
        (["--", "sh", "-c", "kill -9 $$"], 137, "killed_by_signal"),
        (["--timeout=0.2", "--", "sleep", "9"], 124, "timeout"),
        (["--", "no-such-program"], 127, "command_not_found"),
        (["--limit=memory=1", "--", "true"], 2, "memory_mb"),
        (["--", "echo", os.fsdecode(b"\xff")], 2, "is not UTF-8"),
        (["--env=A=\udcff", "--", "true"], 2, "--env A is not UTF-8"),
        (["--idempotency-key=\udcff", "--", "true"], 2, '--idempotency-key: "\\xff" is not UTF-8'),
        (["--cwd=\udcff", "--", "true"], 2, "convert it"),
        (["--put=/no/such/file", "--", "true"], 2, "/no/such/file"),
    ],
)
def test_exec_passes_the_exit_code_on(served, arguments, status, hint):
    done = served.cli("exec", *arguments, check=False)
    assert done.returncode == status and hint in done.stderr
    assert bool(done.stderr) == bool(hint)


@pytest.mark.parametrize("size", [0, 256, 3 * MB])
def test_exec_passes_any_bytes_both_ways(served, size):
    data = random.Random(size).randbytes(size)
    done = served.cli("exec", "--", "sh", "-c", "cat; echo errors >&2", stdin=data)
    assert (raw(done.stdout) == data, done.stderr) == (True, "errors\n")


def test_a_workspace_whose_name_is_not_text_is_refused(served):
    for command, *rest in (["put", "/dev/null"], ["git-init"], ["shell"]):
        status, errors = failure(served, "workspace", command, "\udcff", *rest)
        assert status == 2 and "is not UTF-8" in errors


def test_exec_takes_files_and_surroundings_and_brings_files_back(served, folder):
    write_files(folder, {"src/a b": "A", "tool.sh": "#!/bin/sh\ncat ../src/*; echo $X$HOME_TOO\n"})
    flags = ["--put=src", "--put=tool.sh:bin/run", "--cwd=bin", "--env=X=1", "-e", "HOME_TOO"]
    script = "./run >../out/text; head -c 5000000 /dev/zero >../out/zeros; exit 3"
    command = ["exec", *flags, "--collect=out/**", "--", "sh", "-c", script]
    done = runfleet(*command, env={**served.env, "HOME_TOO": "2"}, cwd=folder, check=False)
    assert (done.returncode, done.stderr) == (3, "")
    assert (folder / "out/text").read_text() == "A12\n"
    assert (folder / "out/zeros").read_bytes() == bytes(5000000)


def test_exec_streams_and_an_interrupt_lets_the_command_clean_up(served, name):
    script = "trap 'echo bye >note; exit 7' TERM; read word; echo got $word; sleep 60 & wait"
    argv = [BIN / "runfleet", "exec", "-w", name, "--", "sh", "-c", script]
    with subprocess.Popen(argv, env=served.env, stdin=-1, stdout=-1, bufsize=0) as process:
        process.stdin.write(b"it\n")
        assert process.stdout.readline() == b"got it\n"
        process.terminate()
        assert process.wait() == 7
    assert served.cli("workspace", "get", name, "note", "-").stdout == "bye\n"


@pytest.mark.parametrize("rest", ["while echo more; do sleep 0.01; done", "exec yes"])
def test_a_closed_pipe_ends_the_run(served, name, rest):
    script = f"echo more; read go; {rest}"
    argv = [BIN / "runfleet", "exec", f"--label=test={name}", "--", "sh", "-c", script]
    with subprocess.Popen(argv, env=served.env, stdin=-1, stdout=-1) as process:
        assert process.stdout.readline() == b"more\n"
        process.stdout.close()
        process.stdin.close()
        assert process.wait() == 128 + signal.SIGPIPE
    [result] = until(lambda: [r for r in served.results() if name in r["labels"].values()], "it")
    assert result["signal"] == signal.SIGTERM


def test_an_interrupt_cancels_a_run_that_has_not_started(fleet):
    fleet.create_topics()
    argv = [BIN / "runfleet", "exec", "--run-id=early", "--", "true"]
    with subprocess.Popen(argv, env=fleet.env, stdin=subprocess.DEVNULL) as process:
        fleet.await_records("requests", 1)
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    [order] = map(json.loads, fleet.read("control"))
    assert (order["action"], order["run_id"]) == ("cancel", "early")


def test_a_repeated_exec_shows_the_stored_output(served, name):
    for flag in (f"--run-id={name}", f"--idempotency-key=key-{name}"):
        command = ["exec", flag, "--", "sh", "-c", "cat; date +%N"]
        first, second = (served.cli(*command, stdin="in").stdout for _ in range(2))
        assert first == second and first.startswith("in")


def test_small_things_need_no_redis(served, folder):
    (folder / "note").write_text("small")
    env = without_redis(served)
    done = runfleet("exec", f"--put={folder}/note", "--", "cat", "note", "-", stdin="!", env=env)
    assert done.stdout == "small!"
    with dead_address() as address:
        flags = [f"--put={folder}/note", "--wait", f"--redis-url=redis://{address}"]
        assert rows(served.cli("submit", "inputs", *flags).stdout)[0]["output"] == {"text": "small"}
        status, errors = failure(served, "blob", "put", "-", f"--blob-redis-url=redis://{address}")
        assert status == 3 and "--blob-redis-url" in errors
    assert "large_output" not in served.read("requests")[-1]

    large = json.dumps({"unit": "echo", "input": {"text": "x" * MB}})
    done = runfleet("submit", "--file=-", stdin=large, env=env, check=False)
    assert done.returncode == 2 and "--redis-url" in done.stderr


def test_submit_moves_what_is_too_large_for_a_record_both_ways(served, folder):
    text = "\x00" + 'é"漢\n' * (MB // 4)
    data = random.Random(2).randbytes(MB + 1)
    files = [{"path": "t", "text": text}, {"path": "b", "base64": base64.b64encode(data).decode()}]
    requests = [
        {"run_id": "value", "unit": "echo", "input": {"text": text}},
        {
            "run_id": "files",
            "exec": {"shell": "cat t"},
            "files": files,
            "collect": {"globs": ["b"]},
        },
    ]
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    done = served.cli("submit", "--file=-", "--wait", stdin=lines)
    results = {row["run_id"]: checked("result", json.dumps(row)) for row in rows(done.stdout)}
    assert results["value"]["output"] == {"text": text}
    assert (results["files"]["stdout"], results["files"]["stdout_truncated"]) == (text, False)
    assert base64.b64decode(results["files"]["files"][0]["base64"]) == data

    served.cli("submit", "--file=-", "--wait", f"--output-dir={folder}", stdin=lines)
    assert (folder / "files/b").read_bytes() == data


def peak_mb(fleet, *arguments, **options):
    """Python's own peak would count after a fork, so a fresh and small process starts it."""
    measure = (
        "import os, sys; _, status, usage = os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)"
    )
    report = "print(status, usage.ru_maxrss, file=sys.stderr)"
    argv = ["/usr/bin/python3", "-S", "-c", f"{measure}; {report}", BIN / "runfleet", *arguments]
    done = subprocess.run(argv, env=fleet.env, stdin=-3, stderr=-1, check=True, **options)
    status, kilobytes = map(int, done.stderr.split()[-2:])
    assert status == 0, done.stderr
    return kilobytes / 1024


def test_100_mb_go_in_and_out_in_little_memory(served, folder, name):
    with (folder / "in").open("w") as file:
        file.write('{"text":"')
        file.writelines(os.urandom(MB // 2).hex() for _ in range(100))
        file.write('"}')
    peaks = [
        peak_mb(served, "workspace", "put", name, folder / "in"),
        peak_mb(served, "workspace", "get", name, "in", folder / "got"),
    ]
    with (folder / "printed").open("w") as out:
        peaks.append(peak_mb(served, "exec", "-w", name, "--", "cat", "in", stdout=out))
    with (folder / "result").open("w") as out:
        flags = (f"--input=@{folder}/in", "--wait")
        peaks.append(peak_mb(served, "submit", "echo", *flags, stdout=out))
    print("peak MB:", peaks)
    for copy in ("got", "printed"):
        assert filecmp.cmp(folder / "in", folder / copy, shallow=False)
    same = json.loads((folder / "result").read_text())["output"] == json.loads(
        (folder / "in").read_text()
    )
    assert same and (is_sanitized() or max(peaks) < 60)
    for key in served.stack.redis("KEYS", f"{served.name}:stash:*:*").split():
        if int(served.stack.redis("HGET", key, "size") or 0) > 99 * MB:
            served.stack.redis("UNLINK", key)
    served.stack.redis("BGREWRITEAOF")  # Tests that restart Redis need not replay all this.


def test_blobs_and_artifacts_serve_plain_kafka_clients(served, folder, name):
    data = os.urandom(2 * MB)
    (folder / "file").write_bytes(data)
    screen = on_terminal("blob", "put", folder / "file", f"--artifact={name}", env=served.env)
    digest = hashlib.sha256(data).hexdigest()
    assert "of 2.0 MB sent" in screen and digest in screen
    [second] = rows(served.cli("blob", "put", "-", f"--artifact={name}", stdin="two").stdout)
    assert second["from"] == f"artifact://{name}@2"

    files = [{"path": "a", "blob": digest}, {"path": "b", "from": second["from"]}]
    served.send({"run_id": name, "exec": {"shell": "wc -c <a; cat b"}, "files": files})
    assert served.result(name)["stdout"] == f"{2 * MB}\ntwo"
    assert served.cli("blob", "get", f"artifact://{name}").stdout == "two"
    served.cli("blob", "get", f"artifact://{name}@1", folder / "copy")
    assert (folder / "copy").read_bytes() == data
    assert "no blob" in failure(served, "blob", "get", digest, "--tenant=other")[1]


def test_a_damaged_blob_replaces_no_file_and_can_be_sent_again(fleet):
    [row] = rows(fleet.cli("blob", "put", "-", stdin="good").stdout)
    fleet.stack.redis("HSET", fleet.stack.redis("KEYS", f"{fleet.name}:*{row['blob']}"), 0, "evil")
    write_files(fleet.shared, {"file": "old"})
    status, errors = failure(fleet, "blob", "get", row["blob"], fleet.shared / "file")
    assert status == 1 and "does not match its digest" in errors
    assert contents(fleet.shared) == {"file": (0o644, b"old")}
    fleet.cli("blob", "put", "-", stdin="good")
    assert fleet.cli("blob", "get", row["blob"]).stdout == "good"


def test_a_folder_that_does_not_fit_takes_none_of_the_budget(fleet):
    fleet.stack.redis("HSET", f"{fleet.name}:stash:terms", "budget", MB)
    for number in range(3):
        (fleet.shared / str(number)).write_bytes(os.urandom(MB // 3))
    status, errors = failure(fleet, "blob", "put", fleet.shared)
    assert status == 1 and "--blob-mb" in errors
    assert fleet.stack.redis("HGET", f"{fleet.name}:stash:terms", "used") == "0"
