"""Secrets: where they come from, who gets them, and where they never show."""

import contextlib
import json
import os
import shutil
import threading
from pathlib import Path

import pytest
from engines import podman  # noqa: F401
from harness import (
    BIN,
    IS_ROOT,
    descendants,
    lines,
    once,
    run,
    verdict,
    write_files,
    write_unit,
)

VALUE = "sk_live_51Hx9Qm2"
MARKER = "[REDACTED:PAYMENTS_KEY]"
WANTS = {"environment_variables": [{"name": "KEY", "secret_ref": "payments.key"}]}
ASKS = {"secrets": {"KEY": "payments.key"}}
TEXT = {"output_mode": "text_stdout"}
GRANT = "--allow-secret=u=payments.key"
# Hex is not redacted, so this shows what a unit got.
REVEAL = 'printf %s "$KEY" | od -An -v -tx1'


def revealed(result):
    assert result["status"] == "succeeded", result["message"]
    return bytes.fromhex(result["stdout"]).decode()


def run_with(folder, value, command, **fields):
    write_unit(folder / "units", "u", command, **WANTS, **fields)
    (folder / "secrets").mkdir(exist_ok=True)
    content = value.encode() if isinstance(value, str) else value
    (folder / "secrets/payments.key").write_bytes(content)
    flags = (f"--units={folder}/units", f"--secrets-dir={folder}/secrets", GRANT)
    return once({"unit": "u"}, flags=flags)


def mount_as_kubernetes(folder, generation, value, mode=0o644):
    """The kubelet writes a new folder, swaps the link ..data, and removes the old folder."""
    old = list(folder.glob("..20*"))
    write_files(folder / f"..20{generation}", {"payments.key": value})
    (folder / f"..20{generation}/payments.key").chmod(mode)
    (folder / "..data_tmp").symlink_to(f"..20{generation}")
    (folder / "..data_tmp").replace(folder / "..data")
    if not old:
        (folder / "payments.key").symlink_to("..data/payments.key")
    for path in old:
        shutil.rmtree(path)


def test_a_mounted_secret_is_rotated_and_withdrawn_without_a_restart(fleet):
    secrets = fleet.folder / "secrets"
    fleet.unit("u", REVEAL, **WANTS, **TEXT)
    mount_as_kubernetes(secrets, 1, "the-first-value")
    fleet.start(GRANT, f"--secrets-dir={secrets}")
    assert revealed(fleet.ask({"unit": "u"})) == "the-first-value"
    mount_as_kubernetes(secrets, 2, "the-second-value")
    assert revealed(fleet.ask({"unit": "u"})) == "the-second-value"
    (secrets / "..data/payments.key").unlink()
    assert verdict(fleet.ask({"unit": "u"})) == ("rejected", "secret_not_found")


def test_no_run_misses_a_secret_while_it_is_being_rotated(folder):
    write_unit(folder / "units", "u", ["cat"], **WANTS)
    mount_as_kubernetes(folder / "secrets", 0, VALUE)
    flags = (f"--units={folder}/units", f"--secrets-dir={folder}/secrets", GRANT)
    requests, results = [{"unit": "u"}] * 500, []
    runs = threading.Thread(target=lambda: results.extend(once(*requests, flags=flags)))
    runs.start()
    generation = 0
    while runs.is_alive():
        generation += 1
        mount_as_kubernetes(folder / "secrets", generation, VALUE)
    assert [result["message"] for result in results] == [None] * 500


@pytest.mark.skipif(not IS_ROOT, reason="only root's worker changes its user")
def test_a_file_that_only_root_may_read_is_read_at_the_start_and_the_log_says_so(folder):
    write_unit(folder / "units", "u", REVEAL, **WANTS, **TEXT)
    mount_as_kubernetes(folder / "secrets", 1, VALUE, mode=0o400)
    flags = (f"--units={folder}/units", f"--secrets-dir={folder}/secrets", GRANT)
    assert revealed(once({"unit": "u"}, flags=flags)) == VALUE
    log = run(BIN / "runfleet-worker", "once", *flags, stdin='{"unit": "u"}\n' * 3).stderr
    assert log.count("send the worker SIGHUP") == 1


def test_a_variable_serves_where_there_is_no_file(folder):
    write_unit(folder / "units", "u", REVEAL, **WANTS, **TEXT)
    config = folder / "config.yaml"
    config.write_text("units: units\nsecrets_dir: .\nallow_secret: {u: [other, payments.key]}\n")
    options = {
        "flags": [f"--config={config}"],
        "env": {**os.environ, "RUNFLEET_SECRET_PAYMENTS_KEY": VALUE},
    }
    assert revealed(once({"unit": "u"}, **options)) == VALUE
    write_files(folder, {"payments.key": "from the file"})
    assert revealed(once({"unit": "u"}, **options)) == "from the file"


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("\ufefftoken é\r\n", "token é"),
        (" token \n  \n", " token "),
        ("line one\nline two\n", "line one\nline two\n"),
    ],
)
def test_only_an_editors_marks_are_dropped(folder, content, value):
    assert revealed(run_with(folder, content, REVEAL, **TEXT)) == value


@pytest.mark.parametrize(
    ("content", "hint"),
    [(" \n", "is empty"), (VALUE.encode("utf-16"), "not UTF-8"), ("x" * 70_000, "limit")],
    ids=["blank", "utf-16", "large"],
)
def test_a_file_that_cannot_be_a_value_rejects_the_run(folder, content, hint):
    result = run_with(folder, content, "echo {}")
    assert verdict(result) == ("rejected", "secret_not_found")
    assert hint in result["message"]


def test_a_refused_or_missing_secret_rejects_the_run(folder):
    for name in ("u", "other"):
        write_unit(folder, name, "echo {}", **WANTS)
    flags = (f"--units={folder}", GRANT, "--topics=t: {}")
    missing, refused = once({"unit": "u"}, {"unit": "other"}, flags=flags)
    assert verdict(missing) == ("rejected", "secret_not_found")
    assert "RUNFLEET_SECRET_PAYMENTS_KEY" in missing["message"]
    assert verdict(refused) == ("rejected", "secret_not_allowed")
    assert once({"unit": "u"}, flags=(*flags, "--topic=t"))["reason"] == "secret_not_allowed"


@pytest.mark.parametrize(
    ("flag", "hint"),
    [
        ("--secrets-dir=/no/such", "cannot open the --secrets-dir"),
        ("--secrets-dir=/usr/share", "which every run sees"),
        ("--allow-secret=a=db.key,b=db/key", "both the secret db.key and the secret db/key"),
    ],
)
def test_a_worker_does_not_start_with_secrets_that_are_out_of_place(flag, hint):
    env = {**os.environ, "RUNFLEET_SECRET_DB_KEY": VALUE}
    done = run(BIN / "runfleet-worker", "once", flag, env=env, check=False)
    assert done.returncode == 2 and hint in done.stderr


def test_what_a_unit_prints_is_redacted_however_json_spells_it(folder):
    source = (
        "import json, os, sys; key = os.environ['KEY']; "
        "print(json.dumps({'a': [f'<{key}>'], key: 1})); print(key, repr(key), file=sys.stderr)"
    )
    result = run_with(folder, "p\"ä's\\wörd😀", ["python3", "-c", source])
    assert result["output"] == json.loads(result["stdout"]) == {"a": [f"<{MARKER}>"], MARKER: 1}
    assert result["stderr"] == f"{MARKER} '{MARKER}'\n"


def test_a_key_of_many_lines_is_redacted_when_it_is_trimmed_joined_or_indented(folder):
    key = "-----BEGIN KEY-----\nMC4CAQAwBQYDK2VwBCIE\nIJ1hsZ3vWpguoRK9JLsL\n-----END KEY-----\n"
    command = 'echo $KEY; printf %s "$KEY" | sed "s/^/> /"; printf %s "$(printf %s "$KEY")"'
    result = run_with(folder, key, command, **TEXT)
    lines = ["-----BEGIN KEY-----", MARKER, MARKER, "-----END KEY-----"]
    assert result["stdout"] == " ".join(lines) + "\n> " + "\n> ".join(lines) + "\n" + MARKER
    assert result["output"] == {"text": result["stdout"]}


@pytest.mark.parametrize(
    ("mode", "command", "reason"),
    [
        ("json_stdout", 'echo "$KEY"', "output_unreadable"),
        ("json_stdout", """printf '{"%s":1,"%s":2}' "$KEY" "$KEY" """, "output_unreadable"),
        ("output_file_json", 'echo "{$KEY" >"$ZEROTH_OUTPUT_FILE"', "output_unreadable"),
        ("json_stdout", 'printf %.12s "$KEY"; kill -9 $$', "killed_by_signal"),
        ("json_stdout", 'yes "" | head -c 1048564 >&2; echo "$KEY" >&2; false', "nonzero_exit"),
    ],
)
def test_no_part_shows_in_a_failure(folder, mode, command, reason):
    result = run_with(folder, VALUE, command, output_mode=mode)
    assert verdict(result) == ("failed", reason)
    assert VALUE[:6] not in json.dumps(result)


def test_a_contracts_message_quotes_no_secret(folder):
    files = {"contracts/out.json": {"properties": {"a": {"type": "integer"}}}}
    command = """printf '{"a": "%s"}' "$KEY" """
    result = run_with(folder, VALUE, command, files=files, output_contract_ref="contract://out")
    assert verdict(result) == ("failed", "output_invalid")
    assert MARKER in result["message"] and VALUE not in json.dumps(result)


def process_list(pid):
    """What `ps e` shows of a process and its offspring, as name, status and text of each file."""
    found = []
    for each in (pid, *descendants(pid)):
        for name in ("cmdline", "environ"):
            with contextlib.suppress(OSError):
                path = Path(f"/proc/{each}/{name}")
                found.append((name, path.stat(), path.read_bytes().decode(errors="replace")))
    return found


def redis_contents(fleet):
    readers = {
        "string": ("GET",),
        "hash": ("HGETALL",),
        "zset": ("ZRANGE", "0", "-1"),
        "list": ("LRANGE", "0", "-1"),
        "set": ("SMEMBERS",),
    }
    texts = []
    for key in lines(fleet.stack.redis("KEYS", f"*{fleet.name}*")):
        command, *rest = readers.get(fleet.stack.redis("TYPE", key), ("GET",))
        texts += [key, fleet.stack.redis(command, key, *rest)]
    return "\n".join(texts)


def test_no_value_shows_in_a_record_a_log_redis_a_build_or_the_process_list(fleet):
    script = (
        'echo "$KEY" >&2; echo up >>/shared/starts; until [ -e /shared/all ]; do sleep 0.02; done; '
        'echo "{\\"key\\": \\"$KEY\\", \\"built_with\\": \\"$(cat built)\\"}"'
    )
    fleet.unit(
        "u",
        script,
        side_effect=True,
        files={"src/README": ""},
        onboarding_mode="project",
        project_archive_ref="src",
        build_config={"command": ["sh", "-c", "env >environment; echo ${KEY-nothing} >built"]},
        **WANTS,
    )
    worker = fleet.start(GRANT, "--log-level=debug", env={"RUNFLEET_SECRET_PAYMENTS_KEY": VALUE})
    fleet.send(*[{"unit": "u", "idempotency_key": "k"}] * 2)
    fleet.await_starts(1)

    holders = [each for each in process_list(worker.process.pid) if VALUE in each[2]]
    assert holders
    for name, status, text in holders:
        assert name == "environ" and "RUNFLEET_RUN_ID=" in text and status.st_mode & 0o077 == 0
        assert not IS_ROOT or status.st_uid == 0 or status.st_uid >= 1_900_000_000

    fleet.open_gate()
    for result in fleet.results(2):
        assert result["output"] == {"key": MARKER, "built_with": "nothing"}
    on_disk = [path.read_bytes() for path in (fleet.folder / "state").rglob("*") if path.is_file()]
    assert any(b"TMPDIR=" in content for content in on_disk)
    assert not any(VALUE.encode() in content for content in on_disk)

    worker.stop()
    in_redis = redis_contents(fleet)
    assert MARKER in in_redis and "TMPDIR=" in in_redis
    for text in (*fleet.read("results"), *fleet.read("audit"), worker.log(), in_redis):
        assert VALUE not in text


def with_secrets(folder, *requests, flags):
    flags = (f"--units={folder}", "--allow=exec,inline", *flags)
    return once(*requests, flags=flags, env={**os.environ, "RUNFLEET_SECRET_PAYMENTS_KEY": VALUE})


@pytest.mark.parametrize("backend", ["native", "podman"])
def test_a_request_of_any_kind_may_name_a_secret_that_is_granted_to_it(request, folder, backend):
    source = "import json, os; k = os.environ['KEY']; print(json.dumps({k: k.encode().hex()}))"
    write_unit(folder, "u", ["python3", "-c", source])
    kinds = {"unit": "u", "inline": {"source": source}, "exec": {"argv": ["python3", "-c", source]}}
    flags = [] if backend == "native" else request.getfixturevalue(backend).flags()
    flags += [GRANT, "--allow-secret=exec=payments.key,inline=payments.key"]
    requests = [{kind: body, **ASKS} for kind, body in kinds.items()]
    for result in with_secrets(folder, *requests, flags=flags):
        assert json.loads(result["stdout"]) == {MARKER: VALUE.encode().hex()}


def test_a_grant_to_units_is_none_to_other_kinds_nor_the_reverse(folder):
    write_unit(folder, "u", "echo {}")
    kinds = {"unit": "u", "inline": {"source": "print({})"}, "exec": {"shell": "true"}}
    requests = [{kind: body, **ASKS} for kind, body in kinds.items()]
    no = "secret_not_allowed"
    for grantee, reasons in {"*": [None, no, no], "exec": [no, no, None]}.items():
        results = with_secrets(folder, *requests, flags=[f"--allow-secret={grantee}=payments.key"])
        assert [result["reason"] for result in results] == reasons


def test_a_requests_secret_replaces_no_variable(folder):
    fields = {"run_config": {"environment": {"MODE": "safe"}}, "input_mode": "env_vars"}
    write_unit(folder, "u", "echo {}", **WANTS, **fields)
    names = ("PATH", "HOME", "RUNFLEET_ATTEMPT", "ZEROTH_INPUT_AMOUNT", "MODE", "KEY")
    requests = [{"unit": "u", "secrets": {name: "payments.key"}} for name in names]
    for name, result in zip(names, with_secrets(folder, *requests, flags=[GRANT]), strict=True):
        assert verdict(result) == ("rejected", "secret_not_allowed")
        assert f"cannot be called {name}," in result["message"]


def test_audit_content_holds_no_secret_of_a_request_even_if_that_is_refused(fleet):
    flags = ("--allow=exec", "--allow-secret=exec=payments.key", "--audit-content")
    fleet.start(*flags, env={"RUNFLEET_SECRET_PAYMENTS_KEY": VALUE})
    request = {"exec": {"shell": f"echo $KEY # {VALUE}"}, **ASKS}
    fleet.send(request, {**request, "secrets": {"KEY": "payments.key", "B": "other"}})
    fleet.results(2)
    contents = {record["status"]: record["content"] for record in fleet.audit("finished")}
    assert contents["succeeded"]["stdout"] == f"{MARKER}\n"
    assert contents["succeeded"]["program"] == {"shell": f"echo $KEY # {MARKER}"}
    assert "program" in contents["rejected"]["incomplete"]
    assert VALUE not in "".join(fleet.read("audit") + fleet.read("results"))


@pytest.mark.parametrize("flag", ["--allow-mount", "--inputs-dir", "--show-path"])
def test_a_worker_does_not_start_if_runs_could_read_its_secrets(folder, flag):
    (folder / "data/secrets").mkdir(parents=True)
    (folder / "link").symlink_to("data")
    flags = (f"--secrets-dir={folder}/data/secrets", f"{flag}={folder}/link")
    done = run(BIN / "runfleet-worker", "once", *flags, check=False)
    assert done.returncode == 2 and f"/data/secrets lies in {folder}/" in done.stderr


def test_a_worker_does_not_start_with_secrets_in_the_prefix_of_its_python(folder):
    run("/usr/bin/python3", "-m", "venv", "--without-pip", folder)
    (folder / "secrets").mkdir()
    flags = (f"--secrets-dir={folder}/secrets", f"--python={folder}/bin/python3")
    done = run(BIN / "runfleet-worker", "once", *flags, check=False)
    assert done.returncode == 2 and "as --python lies there" in done.stderr
