"""`keep_alive_seconds`: a workspace's sandbox stays up, and its files are still saved."""

# ruff: noqa: F811

from pathlib import Path

import pytest
from askers import INVALID, Once, own_service, serving, shell, text_file, tool  # noqa: F401
from engines import podman  # noqa: F401
from harness import descendants, is_alive, once, until, verdict, write_files, write_unit

MISMATCH = ("rejected", "sandbox_mismatch")
SERVE = """perl -MIO::Socket -e '
$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 1) or die;
exit if fork;
while ($peer = $server->accept) { print $peer "visit ", ++$visits, " $ENV{KEY}"; close $peer }'
"""
VISIT = """perl -MIO::Socket -e 'print readline IO::Socket::INET->new("127.0.0.1:8000") || die'"""
# At any instant, a is b or one ahead of it.
WRITER = """perl -e 'exit if fork; for (;;) { $n++; for ("a", "z/b") {
open F, ">", "$_.new"; print F $n; close F; rename "$_.new", $_ } }'
"""


def kept(result):
    sandbox = result["sandbox"]
    return sandbox["reused"], sandbox.get("keep_alive_seconds"), sandbox.get("lost", False)


def python(asker, code, workspace, timeout=60, **arguments):
    request = tool("run_python", code=code, timeout=timeout, **arguments)
    return asker.ask({**request, "workspace": workspace, "keep_alive_seconds": 600})


@pytest.mark.parametrize("backend", ["native", "rootless", "podman"])
def test_a_server_that_one_call_starts_answers_the_next(folder, backend, request):
    backend = request.getfixturevalue("podman") if backend == "podman" else backend
    with Once(folder, backend, ceilings={"keep_alive_seconds": 900}) as asker:

        def run(script, **fields):
            return asker.ask(shell(script, workspace="w", **fields))

        assert verdict(asker.ask(shell("true", keep_alive_seconds=5))) == INVALID
        run("echo old >old; echo doomed >doomed; mkdir d; echo deep >d/deep")
        first = run(f"{SERVE} echo mine >~/x", keep_alive_seconds=5000, limits={"memory_mb": 200})
        assert kept(first) == (False, 900, False)
        second = run(f"{VISIT}; cat /tmp/x; rm doomed; echo new >new", files=[text_file("f", "f")])
        assert (second["stdout"], kept(second)) == ("visit 1 mine\n", (True, 900, False))
        assert second["workspace"]["revision"] == 2

        # None of these harms the server.
        assert verdict(run("sleep 600", limits={"timeout_seconds": 0.2}))[0] == "timed_out"
        assert verdict(asker.ask({"exec": {"argv": ["nope"]}, "workspace": "w"}))[0] != "succeeded"
        other = run("true", limits={"memory_mb": 300})
        assert verdict(other) == MISMATCH and "memory_mb 200, not 300" in other["message"]
        assert verdict(run("true", files=[text_file("r", read_only=True)])) == MISMATCH
        read = {**tool("read_file", filename="new"), "limits": {"memory_mb": 300}}
        assert asker.must({**read, "workspace": "w"})["output"]["text"] == "new\n"
        assert verdict(asker.ask(shell(VISIT, workspace="other")))[0] == "failed"

        last = run(f"{VISIT}; echo more >>d/deep", keep_alive_seconds=0)
        assert (last["stdout"], kept(last)) == ("visit 2 ", (True, 0, False))
        after = run("test ! -e /tmp/x && ls && cat old new d/deep")
        assert after["stdout"].split() == ["d", "f", "new", "old", "old", "new", "deep", "more"]
        assert kept(after) == (False, None, False)


def test_a_sandbox_ends_with_a_failed_save_and_gives_way_to_other_work(folder):
    with Once(folder, flags=["--memory-mb=600"], workspace_mb=1) as asker:

        def run(script, **fields):
            return asker.ask(shell(script, workspace="w", keep_alive_seconds=600, **fields))

        run("echo good >file; touch /tmp/x")
        large = run("echo bad >file; head -c 2M /dev/zero >large")
        assert (verdict(large)[1], kept(large)) == ("workspace_too_large", (True, 0, False))
        again = run("ls /tmp; cat *; touch /tmp/x")
        assert (again["stdout"], kept(again)) == ("good\n", (False, 600, True))
        assert kept(run("true")) == (True, 600, False)

        asker.must(shell("true"))
        text = asker.must({**tool("shell", command="ls /tmp; cat file"), "workspace": "w"})
        assert text["output"]["text"].startswith("good\n[new sandbox: the earlier one has ended")
        assert kept(asker.must(shell("true", workspace="w"))) == (False, None, False)

        run("touch /tmp/x")
        fresh = shell("ls /tmp", workspace="w", keep_alive_seconds=0, limits={"memory_mb": 99})
        assert asker.must(fresh)["stdout"] == ""


def test_a_secret_of_a_background_process_stays_secret(folder):
    write_files(folder / "secrets", {"key": "sk_live_51Hx9Qm2"})
    flags = [f"--secrets-dir={folder}/secrets"]
    with Once(folder, flags=flags, secrets={"exec": ["key"]}) as asker:
        asker.must(shell(SERVE, workspace="w", keep_alive_seconds=600, secrets={"KEY": "key"}))
        leak = asker.must(shell(f"{VISIT} | tee leak; touch fine", workspace="w"))
        assert leak["stdout"] == "visit 1 [REDACTED:KEY]"
        assert leak["workspace"]["left_out"] == ["leak"]
        read = asker.must({**tool("read_file", filename="leak"), "workspace": "w"})
        assert read["output"]["text"].startswith("visit 1 [REDACTED:KEY]")
        assert verdict(asker.ask({**tool("shell", command="true"), "workspace": "w"})) == MISMATCH
        asker.must(shell("true", workspace="w", keep_alive_seconds=0))
        assert asker.stdout("ls", workspace="w") == "fine\n"


def test_units_code_and_pinned_workspaces_keep_their_sandboxes(folder):
    script = """echo x >>/tmp/runs; wc -l </tmp/runs >count
        [ -e /tmp/mute ] || echo {} >"$ZEROTH_OUTPUT_FILE"; touch /tmp/mute"""
    write_unit(folder / "units", "u", script, {"own": "own"}, output_mode="output_file_json")
    pinned = folder / "pinned"
    pinned.mkdir()
    pinned.chmod(0o777)
    flags = [f"--units={folder}/units"]
    with Once(folder, flags=flags, pinned_workspaces={"p": str(pinned)}) as asker:
        unit = {"unit": "u", "workspace": "w", "keep_alive_seconds": 600}
        asker.must(unit)
        mute = asker.ask(unit)
        assert (verdict(mute), kept(mute)) == (("failed", "output_unreadable"), (True, 600, False))
        code = {"code": {"text": "```sh\ncat count own\n```"}, "workspace": "w"}
        assert asker.must(code)["stdout"] == "2\nown"
        assert verdict(asker.ask(unit)) == MISMATCH
        asker.must(shell("true", workspace="w", keep_alive_seconds=0))
        assert asker.stdout("ls", workspace="w") == "count\n"

        asker.must(shell(SERVE, workspace="p", keep_alive_seconds=600))
        asker.must(shell(f"{VISIT} >visit", workspace="p"))
        assert (pinned / "visit").read_text() == "visit 1 "


def test_run_python_keeps_its_variables_until_its_interpreter_ends(folder):
    with Once(folder) as asker:

        def text(code, **arguments):
            return python(asker, code, "w", **arguments)["output"]["text"]

        write = "f = open('json.py', 'w'); f.write('1/0'); open('mod.py', 'w').write('v = 1')"
        assert text(f"x = 41; {write}; import mod; print('first')") == "first"
        assert text("x += 1; print(x, input(), mod.v)", stdin="fed") == "42 fed 1"
        failed = text("import os\nos.system('cat json.py')\nundefined")
        assert failed.startswith("1/0\n[stderr]\nTraceback") and "runfleet" not in failed
        assert "    undefined\n" in failed and failed.endswith("[exit code: 1]")
        assert text("raise SystemExit(3)") == "[exit code: 3]"
        asker.must(shell("echo 'v = 22' >mod.py; mkdir sub", workspace="w"))
        assert text("import mod; print(x, mod.v)") == "42 22"
        assert text("open('mod.py', 'w').write('v = 333')") == "(no output)"
        assert text("import mod; print(mod.v); open('mod.py', 'w').write('v = 4444')") == "333"
        assert text("import mod; print(mod.v); mod.v = 5") == "4444"
        assert text("import mod; print(mod.v)") == "5"
        assert text("print(os.getcwd())", cwd="sub") == "/workspace/sub"

        assert text("print('half'); 9**9**9**9", timeout=0.5) == "half\n\n[timeout after 0.5s]"
        gone = "\n\n[stderr]\n[the Python interpreter had ended, so the variables of earlier calls"
        assert text("print('x' in dir()); x = 1").startswith("False" + gone)
        assert text("print(x)") == "1"
        assert "has crashed" in text("import os; os._exit(0)")
        assert text("print('x' in dir())").startswith("False" + gone)


@pytest.mark.parametrize("backend", ["native", "rootless"])
def test_a_process_that_run_python_starts_may_print_after_its_call(folder, backend):
    script = "read go; seq 100000 && seq 100000 >&2"
    count = "print(len([p for p in glob('/proc/*/cmdline') if b'runfleet-python' in read(p)]))"
    with Once(folder, backend) as asker:

        def text(code):
            return python(asker, code, "w")["output"]["text"]

        text("from subprocess import *; from glob import glob")
        text("def read(path): return run(['cat', path], capture_output=True).stdout")
        text(f"child = Popen({script!r}, shell=True, stdin=PIPE)")
        assert text("child.communicate(b'go'); print(child.returncode)") == "0"
        until(lambda: text(count) == "2", "only the interpreter and the call to be left")


def test_a_fleet_runs_beside_a_live_program_and_never_serves_stale_files(own_service):
    service, fleet = own_service, own_service.fleet
    worker = service.start("--slots=3", "--memory-mb=600", other={"tenant": "other"})

    def run(script, workspace="w", **fields):
        return service.must(shell(script, workspace=workspace, **fields), key=workspace)

    # The budget has room for the sandbox only once, and all requests have one Kafka key.
    script = "echo 1 >a; touch /tmp/x; echo up; read line; cat b >c"
    live = service.send(
        shell(script, workspace="w", keep_alive_seconds=600, live={"stdin": True}), key="w"
    )
    service.watch(live).await_text("up")
    read = service.must({**tool("read_file", filename="a"), "workspace": "w"}, key="w")
    assert (read["output"]["text"], kept(read)) == ("1\n", (True, 600, False))
    assert fleet.cli("exec", "-w", "w", "--", "sh", "-c", "echo 2 >b; ls /tmp").stdout == "x\n"
    service.watch(live).type("go\n")
    assert service.result(live)["workspace"]["revision"] == 3
    assert fleet.cli("workspace", "get", "w", "c", "-").stdout == "2\n"

    fleet.cli("workspace", "delete", "w")
    small = {"limits": {"memory_mb": 99}}
    fresh = run("ls /tmp; ls; mkdir z; touch /tmp/x", keep_alive_seconds=600, **small)
    assert (fresh["stdout"], kept(fresh)) == ("", (False, 600, True))
    theirs = service.must(shell("ls /tmp; ls", workspace="w", **small), topic="other")
    assert (theirs["stdout"], kept(theirs)) == ("", (False, None, False))

    assert kept(run(f"{WRITER} until [ -e z/b ]; do :; done")) == (True, 600, False)
    seen = []
    for _ in range(3):
        run('was=$(cat a); while [ "$(cat a)" = "$was" ]; do :; done')
        a, b = (int(fleet.cli("workspace", "get", "w", path, "-").stdout) for path in ("a", "z/b"))
        assert a - b in (0, 1)
        seen.append(a)
    assert seen == sorted(set(seen))
    (writer,) = [pid for pid in descendants(worker.process.pid) if name_of(pid) == "perl"]
    fleet.cli("exec", "-w", "w", "--keep-alive=1s", "--", "true")
    until(lambda: not is_alive(writer), "the sandbox to expire")
    assert "earlier sandbox has ended" in fleet.cli("exec", "-w", "w", "--", "true").stderr
    run("true", keep_alive_seconds=600)
    fleet.cli("workspace", "delete", "w")
    assert (
        "earlier sandbox has ended"
        in fleet.cli("workspace", "put", "w", "-", "f", stdin="f").stderr
    )
    assert kept(run("touch /tmp/x; echo 3 >saved", keep_alive_seconds=600)) == (False, 600, False)

    worker.kill()
    service.start()
    moved = run("ls /tmp; cat saved")
    assert (moved["stdout"], kept(moved)) == ("3\n", (False, None, True))
    assert kept(run("true")) == (False, None, False)


def test_a_sandbox_ends_with_its_partition_and_when_its_workspace_runs_elsewhere(stack):
    with serving(stack, partitions=2) as service:
        first = service.start()

        def run(script, workspace, partition, **fields):
            return service.must(shell(script, workspace=workspace, **fields), partition=partition)

        def sleepers():
            return [pid for pid in descendants(first.process.pid) if name_of(pid) == "sleep"]

        for partition in (0, 1):
            run("sleep 600 &", f"w{partition}", partition, keep_alive_seconds=600)
        until(lambda: len(sleepers()) == 2, "both sandboxes to be up")
        service.start()
        until(lambda: len(sleepers()) == 1, "one sandbox to end")
        states = [kept(run("true", f"w{partition}", partition)) for partition in (0, 1)]
        assert sorted(states) == [(False, None, True), (True, 600, False)]

        stayed = states.index((True, 600, False))
        run("echo elsewhere >file", f"w{stayed}", 1 - stayed)
        back = run("cat file", f"w{stayed}", stayed)
        assert (back["stdout"], kept(back)) == ("elsewhere\n", (False, None, True))
        until(lambda: not sleepers(), "the stale sandbox to end")


def test_a_policy_or_a_backend_may_keep_no_sandbox(folder):
    request = shell("true", workspace="w", keep_alive_seconds=600)
    results = once(request, request, flags=["--allow=exec", "--ceiling=keep_alive_seconds=0"])
    assert [kept(result) for result in results] == [(False, 0, False)] * 2
    with Once(folder, "local") as asker:
        assert verdict(asker.ask(request)) == ("rejected", "isolation_unavailable")
        assert kept(asker.must(shell("true", workspace="w"))) == (False, None, False)


def name_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except OSError:
        return None
