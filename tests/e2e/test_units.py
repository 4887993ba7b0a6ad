"""Units and the other kinds of request, through `runfleet-worker once`."""

import json

import pytest
from harness import BIN, host_flags, once, once_text, rows, run, verdict, write_files, write_unit

INPUT = {"name": "Zoë & 'co'", "sizes": [1, 2.5]}
TEXT = {"output_mode": "text_stdout"}


def run_unit(folder, command, request=None, flags=(), **fields):
    write_unit(folder, "u", command, **fields)
    return once({"unit": "u", **(request or {})}, flags=(f"--units={folder}", *flags))


@pytest.mark.parametrize(
    ("mode", "command", "expected"),
    [
        ("json_stdin", "cat", json.dumps(INPUT, ensure_ascii=False)),
        ("cli_args", 'printf "%s|" "$@"', "--name|Zoë & 'co'|--sizes|[1, 2.5]|"),
        ("env_vars", 'printf %s "$ZEROTH_INPUT_NAME$ZEROTH_INPUT_SIZES"', "\"Zoë & 'co'\"[1, 2.5]"),
        (
            "input_file_json",
            'cat - "$ZEROTH_INPUT_FILE"',
            json.dumps(INPUT, ensure_ascii=False, indent=2),
        ),
    ],
)
def test_each_input_mode(folder, mode, command, expected):
    result = run_unit(folder, command, {"input": INPUT}, input_mode=mode, **TEXT)
    assert result["output"] == {"text": expected}


@pytest.mark.parametrize(
    ("mode", "command", "expected"),
    [
        ("json_stdout", """echo '{"a":1}'""", {"a": 1}),
        ("tagged_stdout_json", """echo log; echo 'ZEROTH_OUTPUT_JSON={"a":1}'; echo""", {"a": 1}),
        ("output_file_json", """echo '{"a":1}' >"$ZEROTH_OUTPUT_FILE" """, {"a": 1}),
        ("text_stdout", "printf 'a\\377'", {"text": "a\ufffd"}),
        ("exit_code_only", "exit 7", {"exit_code": 7}),
        ("exit_code_only", "kill -9 $$", {"exit_code": -9}),
    ],
)
def test_each_output_mode(folder, mode, command, expected):
    result = run_unit(folder, command, output_mode=mode)
    assert (result["status"], result["output"]) == ("succeeded", expected)


@pytest.mark.parametrize(
    ("mode", "command", "reason"),
    [
        ("json_stdout", "echo {}; exit 3", "nonzero_exit"),
        ("json_stdout", "kill -SEGV $$", "killed_by_signal"),
        ("json_stdout", ["no-such-program"], "command_not_found"),
        ("json_stdout", "echo hello", "output_unreadable"),
        ("json_stdout", "echo []", "output_invalid"),
        ("text_stdout", "head -c 2000000 /dev/zero", "output_too_large"),
        ("output_file_json", "true", "output_unreadable"),
        ("output_file_json", "echo {} >x; ln -s x zeroth-output.json", "output_unreadable"),
        ("output_file_json", "mkfifo zeroth-output.json", "output_unreadable"),
        ("output_file_json", "truncate -s 1T zeroth-output.json", "output_too_large"),
    ],
)
def test_each_failure_has_its_reason(folder, mode, command, reason):
    assert verdict(run_unit(folder, command, output_mode=mode)) == ("failed", reason)


def test_inline_python_and_exec():
    source = "import sys; print(sys.stdin.read())"
    request = '{"inline":{"source":"' + source + '"},"input":{"a":9007199254740993,"b":1.0}}'
    assert '"output":{"a":9007199254740993,"b":1.0}' in once_text(request, flags=["--allow=inline"])

    body = {"shell": 'cat; pwd; echo "$A" >&2', "stdin": "a\0b", "cwd": "x/y", "env": {"A": "$B"}}
    result = once({"exec": body})
    assert (result["stdout"], result["stderr"]) == ("a\0b/workspace/x/y\n", "$B\n")


def test_large_input_reaches_a_unit_that_reads_it_and_does_not_block_one_that_does_not(folder):
    write_unit(folder, "count", ["wc", "-c"], **TEXT)
    write_unit(folder, "deaf", "echo {}")
    write_unit(folder, "args", ["true"], input_mode="cli_args")
    requests = [{"unit": id, "input": {"a": "x" * 900_000}} for id in ("count", "deaf", "args")]
    count, deaf, args = once(*requests, flags=[f"--units={folder}"])
    assert count["output"] == {"text": "900009\n"}
    assert deaf["status"] == "succeeded"
    assert verdict(args) == ("rejected", "input_invalid")


def test_a_unit_sees_its_files_and_what_it_writes_is_its_own(folder):
    script = "#!/bin/sh\ncat data; echo changed >data; rm ../other; mkdir new; ls ..\n"
    files = {"app/run": script, "app/data": "original\n", "other": ""}
    write_unit(folder, "u", ["./run"], files, run_config={"working_directory": "app"}, **TEXT)
    for result in once({"unit": "u"}, {"unit": "u"}, flags=[f"--units={folder}", "--slots=1"]):
        assert (result["stdout"], result["stderr"]) == ("original\napp\n", "")


def test_the_highest_version_runs_unless_one_is_named(folder):
    for version in (2, 10):
        write_unit(folder, "u", ["cat"], version=version)
    requests = [{"unit": name} for name in ("u", "u@2", "u@3")]
    highest, named, missing = once(*requests, flags=[f"--units={folder}"])
    assert (highest["unit"]["version"], named["unit"]["version"]) == (10, 2)
    assert verdict(missing) == ("rejected", "unit_not_found")


def test_a_broken_unit_stops_no_other_and_no_older_version_runs_for_it(folder):
    write_unit(folder, "good", ["cat"])
    write_unit(folder, "bad", ["cat"])
    write_unit(folder, "bad", ["cat"], version=2, output_mode="xml")
    good, bad = once({"unit": "good"}, {"unit": "bad"}, flags=[f"--units={folder}"])
    assert good["status"] == "succeeded"
    assert verdict(bad) == ("rejected", "unit_not_found")
    assert "/output_mode" in bad["message"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("unit.yaml", "# unit_id: old\nunit_id: w # new\nversion: 3\nrun_config: ["),
        ("unit.json", '{"version": 3, "unit_id": "w",}'),
        ("unit.json", '{"version": "three", "unit_id": "w"}'),
        ("unit.json", '{"version": "3", "unit_id": "w"}'),
    ],
)
def test_a_manifest_that_cannot_be_read_still_holds_its_place(folder, name, text):
    write_unit(folder, "w", ["cat"], version=2)
    write_files(folder, {f"next/{name}": text})
    requests = [{"unit": unit} for unit in ("w", "w@3", "w@2")]
    *refused, named = once(*requests, flags=[f"--units={folder}"])
    assert ["did not load" in result["message"] for result in refused] == [True, True]
    assert named["status"] == "succeeded"


@pytest.mark.parametrize(
    ("flags", "fields", "reason"),
    [
        (["--allow-runtime=python"], {}, "runtime_not_allowed"),
        (["--allow-command=wc,ls"], {}, "command_not_allowed"),
        ([], {"integrity": {"digest": "0" * 64}}, "trusted_digest_mismatch"),
        ([], {"resource_limits": {"network_access": True}}, "network_not_allowed"),
        ([], {"environment_variables": [{"name": "A", "secret_ref": "a"}]}, "secret_not_allowed"),
        ([], {"extras": {"mounts": [{"source": "/var", "target": "/v"}]}}, "mount_not_allowed"),
    ],
)
def test_admission(folder, flags, fields, reason):
    assert verdict(run_unit(folder, ["cat"], flags=flags, **fields)) == ("rejected", reason)


def test_other_kinds_are_off_until_allowed_and_obey_the_allow_lists():
    requests = ({"exec": {"shell": "ls"}}, {"inline": {"source": "print({})"}})
    assert {result["reason"] for result in once(*requests, flags=[])} == {"kind_not_allowed"}
    listed = once(*requests, flags=["--allow=exec,inline", "--allow-command=ls"])
    assert {result["reason"] for result in listed} == {"command_not_allowed"}


def test_a_request_only_tightens_limits(folder):
    request = {"limits": {"memory_mb": 999, "timeout_seconds": "2", "disk_mb": 10**9}}
    result = run_unit(folder, ["cat"], request, resource_limits={"memory_mb": 50})
    limits = result["sandbox"]["limits"]
    assert (limits["memory_mb"], limits["timeout_seconds"], limits["disk_mb"]) == (50, 2, 4096)


@pytest.mark.parametrize(("top", "inner"), [(5, 9), (9, 5)])
def test_the_tighter_of_two_timeouts_holds(folder, top, inner):
    fields = {"timeout_seconds": top, "resource_limits": {"timeout_seconds": inner}}
    assert run_unit(folder, ["cat"], **fields)["sandbox"]["limits"]["timeout_seconds"] == 5


def test_once_answers_every_line_in_order_and_guards_too():
    slow = {"exec": {"shell": "sleep 0.2; echo $RUNFLEET_RUN_ID"}, "idempotency_key": "k"}
    late = {"exec": {"argv": ["true"]}, "deadline": "2001-01-01T00:00:00Z"}
    text = (
        f"\ufeff{json.dumps(slow)}\r\n\n{json.dumps(slow)}\n{'x' * 3_000_000}\n{json.dumps(late)}"
    )
    done = run(BIN / "runfleet-worker", "once", "--allow=exec", *host_flags(), stdin=text)
    first, second, long, expired = rows(done.stdout)
    assert [each["source"]["offset"] for each in (first, second, long, expired)] == [1, 3, 4, 5]
    assert second["receipt"]["replayed"] and second["stdout"] == first["run_id"] + "\n"
    assert verdict(long) == ("rejected", "invalid_request")
    assert verdict(expired) == ("rejected", "deadline_passed")


def test_once_takes_any_line_ends():
    line = '{"exec": {"argv": ["true"]}}'
    text = once_text(f"{line}\r{line}\r\n\r\n{line}", flags=["--allow=exec"])
    assert [json.loads(each)["source"]["offset"] for each in text.splitlines()] == [1, 2, 4]
