"""The command line, as people and scripts use it."""

import json
import os
import pty
import subprocess
import time

import pytest
from harness import BIN, ROOT, dead_address, lines, rows, run, runfleet, schema, write_unit


def on_terminal(*arguments, env):
    ours, theirs = pty.openpty()
    argv = [BIN / "runfleet", *arguments]
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(argv, env={**env, "TERM": "xterm"}, **streams):
        os.close(theirs)
        screen = b""
        with open(ours, "rb", buffering=0) as terminal:
            try:
                while chunk := terminal.read(4096):
                    screen += chunk
            except OSError:  # How Linux says that the other end has closed.
                pass
    return screen.decode()


@pytest.mark.parametrize("program", ["runfleet", "runfleet-worker"])
def test_help_and_version(program):
    assert run(BIN / program, "--version").stdout.startswith(f"{program} 0.")
    assert run(BIN / program, "--help").stdout.startswith(f"usage: {program}")


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["sumbit"], 'did you mean "submit"'),
        (["submit", "u", "--inptu", "{}"], "did you mean --input"),
        (["submit", "u", "--input", "{name: 1}"], "--input must be JSON"),
        (["submit", "u", "--input", "[]"], "must be an object"),
        (["submit", "u"], "RUNFLEET_BROKERS"),
        (["submit"], "--file"),
        (["topics", "create", "--partitions", "0"], "from 1 to"),
        (["audit", "verify"], "--key"),
    ],
)
def test_a_usage_error_says_what_to_do(arguments, hint):
    done = runfleet(*arguments, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert hint in done.stderr


def test_keys_are_ed25519_in_pem_and_never_overwritten(folder):
    key = folder / "key"
    runfleet("keygen", key)
    assert key.stat().st_mode & 0o777 == 0o600
    public = run("openssl", "pkey", "-in", key, "-pubout").stdout
    assert public == (folder / "key.pub").read_text()
    assert "ED25519" in run("openssl", "pkey", "-in", key, "-text").stdout
    assert runfleet("keygen", key, check=False).returncode == 2
    assert run("openssl", "pkey", "-in", key, "-pubout").stdout == public


def test_topics_have_their_defaults_and_creating_them_again_is_harmless(stack):
    topics = rows(runfleet("topics", "create", env={**os.environ, **stack.env}).stdout)
    partitions = {row["topic"]: row["partitions"] for row in topics}
    assert (partitions["runfleet.requests"], partitions["runfleet.units"]) == (48, 1)
    assert {row["state"] for row in topics} == {"exists"}


def test_validate_lists_every_problem_and_digest_prints_only_the_digest(folder):
    unit = write_unit(folder, "u", ["cat"])
    [row] = rows(runfleet("unit", "validate", unit).stdout)
    assert runfleet("unit", "digest", unit / "unit.json").stdout == row["digest"] + "\n"

    write_unit(folder, "u", ["cat"], input_mode="stdin", timeout_secs=3)
    done = runfleet("unit", "validate", unit, check=False)
    assert done.returncode == 1
    assert {row["path"] for row in rows(done.stdout)} == {"/input_mode", "/timeout_secs"}


def test_the_manifest_schema_agrees_with_the_vectors():
    for case in rows((ROOT / "tests/vectors/manifest_validation.jsonl").read_text()):
        if case["name"] not in ("not_json", "trailing_text", "lone_surrogate", "version_string"):
            is_valid = schema("manifest").is_valid(json.loads(case["manifest"]))
            assert is_valid == (case["expect"]["result"] == "accepted"), case["name"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("ops/demo/units/*/unit.json")))
def test_the_demos_manifests_fit_the_schema(path):
    assert schema("manifest").is_valid(json.loads(path.read_text()))


@pytest.mark.parametrize(
    ("limits", "is_valid"),
    [
        ({"timeout_seconds": 0.5, "memory_mb": 64, "cpu_cores": 2, "disk_mb": 9}, True),
        ({"max_processes": 0}, False),
        ({"network_access": True}, False),
    ],
)
def test_validate_and_the_schema_agree_on_build_limits(folder, limits, is_valid):
    path = write_unit(folder, "u", ["cat"], extras={"build_limits": limits}) / "unit.json"
    assert schema("manifest").is_valid(json.loads(path.read_text())) == is_valid
    assert runfleet("unit", "validate", path, check=False).returncode == (0 if is_valid else 1)


@pytest.mark.parametrize(
    ("retry", "is_valid"),
    [
        ({"max_attempts": 100, "backoff_seconds": 0.1, "max_backoff_seconds": 5}, True),
        ({"on": ["nonzero_exit", "timeout"]}, True),
        ({"max_attempts": 101}, False),
        ({"backoff_seconds": 0}, False),
        ({"on": ["input_invalid"]}, False),
    ],
)
def test_the_schema_describes_retry(folder, retry, is_valid):
    path = write_unit(folder, "u", ["cat"], extras={"retry": retry}) / "unit.json"
    assert schema("manifest").is_valid(json.loads(path.read_text())) == is_valid
    assert (runfleet("unit", "validate", path, check=False).returncode == 0) == is_valid


def test_a_key_has_any_line_ends_and_one_in_utf_16_is_called_that(folder):
    runfleet("keygen", folder / "key")
    path = folder / "key.pub"
    pem = path.read_text()
    for end in ("\r", "\r\n"):
        path.write_text(pem, newline=end)
        done = runfleet("audit", "verify", "--key", path, "--file=-", check=False)
        assert json.loads(done.stdout)["records"] == 0
    path.write_text(pem, encoding="utf-16")
    done = runfleet("audit", "verify", "--key", path, "--file=-", check=False)
    assert done.returncode == 2 and f"{path} is UTF-16" in done.stderr


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_of_properties_has_any_line_ends_and_its_bad_line_is_named(fleet, end):
    brokers = fleet.env.pop("RUNFLEET_BROKERS")
    path = fleet.folder / "kafka.properties"
    settings = ["# Ours", "bootstrap.servers=", "", f"metadata.broker.list = {brokers}"]
    path.write_text(end.join(settings), newline="")
    assert rows(runfleet("topics", "create", "--partitions=1", "-F", path, env=fleet.env).stdout)

    path.write_text(end.join([*settings, "sasl.password hunter2", ""]), newline="")
    done = runfleet("topics", "create", "-F", path, env=fleet.env, check=False)
    assert done.returncode == 2
    assert f"{path}, line 5 must be KEY=VALUE" in done.stderr and "hunter2" not in done.stderr


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_of_requests_has_any_line_ends_even_across_two_reads(folder, end):
    path = folder / "requests"
    first = '{"unit": "a"}'.ljust(64 * 1024 - 1)
    path.write_text(end.join([first, '{"unit": "b"}', "", '{"unti": "c"}', ""]), newline="")
    with dead_address() as address:
        done = runfleet("submit", "--file", path, "--brokers", address, check=False)
    assert done.returncode == 2 and f"{path}, line 4: /unti" in done.stderr


def test_submit_sends_what_the_request_schema_describes(fleet):
    flags = ("--input", '{"n": 1.0}', "--key=k", "--label=a=b", "--idempotency-key=i")
    [sent] = rows(fleet.cli("submit", "echo@2", *flags).stdout)
    [record] = fleet.read("requests", "%k %s\x1e")
    assert record.startswith('k {"unit":"echo@2","input":{"n":1.0}')
    request = json.loads(record[2:])
    schema("request").validate(request)
    assert (request["run_id"], request["labels"]) == (sent["run_id"], {"a": "b"})
    assert not schema("request").is_valid({**request, "exec": {"argv": ["ls"]}})


def test_a_file_is_checked_before_anything_is_sent(fleet):
    done = fleet.cli("submit", "--file=-", stdin='{"unit":"a"}\n\n{"unti":"a"}\n', check=False)
    assert done.returncode == 2
    assert "line 3" in done.stderr
    assert fleet.read("requests") == []


def test_wait_prints_each_result_and_fails_if_one_did(fleet):
    fleet.partitions = 3
    fleet.unit("echo", ["cat"])
    fleet.start()
    text = "\ufeff" + "".join(f'{{"unit":"echo","input":{{"n":{n}}}}}\r\n' for n in range(50))
    results = rows(fleet.cli("submit", "--file=-", "--wait", stdin=text).stdout)
    assert sorted(result["output"]["n"] for result in results) == list(range(50))
    assert fleet.cli("submit", "nope", "--wait", check=False).returncode == 1


def test_wait_gives_up_when_told_to(fleet):
    done = fleet.cli("submit", "echo", "--wait", "--wait-seconds=1", check=False)
    assert done.returncode == 1
    assert "1 of 1 results have not come" in done.stderr


def test_a_terminal_gets_a_bar_and_a_table_that_text_cannot_steer(fleet):
    fleet.start("--allow=exec")
    path = fleet.folder / "requests"
    path.write_text(json.dumps({"exec": {"argv": ["printf", "\x1b]0;title\x07hi"]}}))
    screen = on_terminal("submit", f"--file={path}", "--wait", env=fleet.env)
    assert "1 of 1" in screen
    assert "STATUS" in screen and "succeeded" in screen and "title" in screen
    assert "\x1b]" not in screen and "\x07" not in screen


@pytest.mark.parametrize("command", [["submit", "u", "--wait"], ["audit", "replay"]])
def test_kafka_out_of_reach_is_named_in_time(command):
    with dead_address(silent=command[0] == "audit") as address:
        began = time.monotonic()
        done = runfleet(*command, "--brokers", address, check=False)
    assert done.returncode == 3
    assert len(lines(done.stderr)) == 1 and address in done.stderr
    assert time.monotonic() - began < 10


@pytest.mark.parametrize("flag", ["--brokers=", "--redis-url=redis://:hunter2@"])
def test_a_worker_names_the_service_that_is_out_of_reach(fleet, flag):
    with dead_address() as address:
        worker = fleet.start(flag + address, wait=False)
        assert worker.process.wait(10) == 3
    assert address in worker.log() and "hunter2" not in worker.log()


def test_settings_come_from_flags_then_variables_then_the_file(fleet):
    fleet.unit("echo", ["cat"])
    config = fleet.folder / "config.yaml"
    config.write_text("tenant: file\nslots: 3\nceiling: {memory_mb: 77}\nworker_name: file\n")
    worker = fleet.start(f"--config={config}", env={"RUNFLEET_TENANT": "variable"})
    result = fleet.ask({"unit": "echo"})
    assert (result["worker"], result["tenant"]) == ("worker-0", "variable")
    assert result["sandbox"]["limits"]["memory_mb"] == 77
    assert "3 slots" in worker.log()


def test_replay_is_exact_and_verify_finds_an_edit_in_it(fleet):
    assert not fleet.verify()["verified"]
    fleet.unit("echo", ["cat"])
    worker = fleet.start()
    fleet.ask({"unit": "echo"})
    worker.stop()

    export = fleet.cli("audit", "replay").stdout
    assert lines(export) == fleet.read("audit")
    assert fleet.verify("--file=-", stdin=export)["verified"]
    report = fleet.verify("--file=-", stdin=export.replace('"succeeded"', '"failed"'))
    assert [finding["finding"] for finding in report["findings"]] == ["edited"]

    runfleet("keygen", fleet.folder / "other")
    done = fleet.cli("audit", "verify", "--key", fleet.folder / "other.pub", check=False)
    assert done.returncode == 1 and "unknown_key" in done.stdout
