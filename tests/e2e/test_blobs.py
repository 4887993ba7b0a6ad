"""What a fleet moves through its blob store: folders, artifacts and large values."""

import json
import random

import pytest
from askers import (
    INVALID,
    MIB,
    STAGING_FAILED,
    UNAVAILABLE,
    by_path,
    collect,
    serving,
    shell,
    surveyed,
    text_file,
)
from harness import verdict
from stores import Blobs, digest


def canonical_digest(value):
    return digest(json.dumps(value, sort_keys=True, separators=(",", ":")))


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


@pytest.fixture(scope="module")
def service(stack):
    with serving(stack) as members:
        members.fleet.unit("echo", ["cat"], extras={"mounts": []})
        members.start(other={"tenant": "other"})
        yield members


def test_blobs_and_whole_folders_go_in(service):
    large = noise(3 * MIB)
    entries = {
        "bin": ("d", 0o750, ""),
        "bin/run": ("f", 0o755, b"#!/bin/sh"),
        "bin/alias": ("l", 0o777, "run"),
        "hollow": ("d", 0o755, ""),
        "é empty": ("f", 0o600, b""),
    }
    tree = service.blobs.put_tree(entries)
    files = [
        {"path": "large", "blob": service.blobs.put(large), "mode": "640"},
        text_file("bin/earlier"),
        {"path": ".", "tree": tree},
        {"path": "skills/s", "tree": tree, "read_only": True},
    ]
    expected = {
        "bin": ["d", 0o750],
        "bin/run": surveyed("#!/bin/sh", 0o755),
        "bin/alias": ["l", "run"],
        "hollow": ["d", 0o755],
        "é empty": surveyed("", 0o600),
    }
    found = service.survey(files=files)
    assert found["large"] == surveyed(large, 0o640) and "bin/earlier" in found
    assert {path: found[path] for path in expected} == expected
    assert {path: found[f"skills/s/{path}"][0] for path in entries} == {
        path: kind for path, (kind, _, _) in entries.items()
    }
    script = "! chmod -R u+w skills/s && ! touch skills/s/hollow/a && cat 'skills/s/é empty'"
    service.stdout(script, files=files)


@pytest.mark.parametrize(
    "entries",
    [
        {"../a": ("f", 0o644, b"")},
        {"/tmp/a": ("f", 0o644, b"")},
        {"away": ("l", 0o777, "/tmp"), "away/a": ("f", 0o644, b"")},
    ],
    ids=str,
)
def test_a_folder_that_leaves_the_workspace_is_rejected(service, entries):
    files = [{"path": "d", "tree": service.blobs.put_tree(entries)}]
    result = service.ask(shell("true", files=files))
    assert verdict(result) in (INVALID, UNAVAILABLE), result["message"]


def test_a_blob_that_is_missing_damaged_or_anothers_is_unavailable(service):
    others = Blobs(service.redis, service.fleet.name, "other").put(b"of the other tenant")
    damaged = service.blobs.put(b"sound")
    service.redis("HSET", service.blobs.key(damaged), 0, "wrong")
    for fields in [
        *({"files": [{"path": "a", "blob": name}]} for name in (digest("no"), others, damaged)),
        {"files": [{"path": "a", "tree": digest("no")}]},
        {"files": [{"from": "artifact://absent"}]},
        {"input_blob": others},
    ]:
        result = service.ask(shell("true", **fields))
        assert (verdict(result), result["receipt"]) == (UNAVAILABLE, None), fields
    request = shell("cat a", files=[{"path": "a", "blob": others}])
    assert service.must(request, topic="other")["stdout"] == "of the other tenant"


def test_a_request_that_lacked_its_blob_can_be_sent_again(service):
    request = shell("cat a", files=[{"path": "a", "blob": digest("late")}], idempotency_key="late")
    assert verdict(service.ask(request)) == UNAVAILABLE
    service.blobs.put(b"late")
    assert service.must(request)["stdout"] == "late"
    service.redis("DEL", service.blobs.key(digest("late")))
    assert service.must(request)["receipt"]["replayed"]
    other = service.ask({**request, "files": [text_file("a", "late")]})
    assert verdict(other) == ("rejected", "idempotency_conflict")


def test_files_that_do_not_fit_the_disk_name_the_limit(service):
    files = [{"path": "a", "blob": service.blobs.put(noise(3 * MIB))}]
    result = service.ask(shell("true", files=files, limits={"disk_mb": 1}))
    assert verdict(result) == STAGING_FAILED and "disk_mb" in result["message"]


def test_what_does_not_fit_a_result_becomes_a_blob(service):
    script = "for name in a b; do printf %200000s $name >$name; done; printf c >c"
    got = by_path(service.must(shell(script, collect=collect("?"))))
    assert (got["a"]["text"], got["c"]["text"]) == ("a".rjust(200_000), "c")
    assert service.blobs.get(got["b"]["blob"]) == b"b".rjust(200_000)

    result = service.must(shell(script, collect=collect("c", inline=False)))
    assert service.blobs.get(result["files"][0]["blob"]) == b"c"
    finished = service.events(result["run_id"])["finished"]
    assert finished["files_digest"] == canonical_digest(result["files"])


def test_a_result_with_files_that_grow_as_json_still_fits(service):
    script = "head -c 250000 /dev/zero | tr '\\0' '\\33' >a; cat a a a a; for n in $(seq 999); do"
    script += " : >$(printf %0250d $n); done"
    result = service.must(shell(script, collect=collect("a", "0*", max_files=1000)))
    assert len(result["files"]) > 900 and result["files_limit_hit"] and result["stdout_truncated"]
    assert result["files"][0]["digest"] == digest("\33" * 250_000)


def test_artifacts_have_versions_and_belong_to_a_tenant(service):
    saving = collect("out/*", save=True, name_template="report/")
    for version in (1, 2):
        [file] = service.must(shell(f"printf v{version} >out/r", collect=saving))["files"]
        assert (file["saved_as"], file["version"]) == ("report/out/r", version)

    files = [
        {"from": "artifact://report/out/r"},
        {"from": "artifact://report/out/r@1", "path": "old", "mode": "755"},
    ]
    found = service.survey(files=files)
    assert (found["work/inputs/r"], found["old"]) == (surveyed("v2"), surveyed("v1", 0o755))
    assert verdict(service.ask(shell("true", files=files), topic="other")) == UNAVAILABLE

    saving["max_file_bytes"] = 1
    cut = service.ask(shell("printf v3 >out/r", collect=saving))
    assert (verdict(cut), cut["exit_code"]) == (("failed", "collect_failed"), 0)
    failed = service.ask(shell("printf v3 >out/r; exit 2", collect=saving))
    assert verdict(failed) == ("failed", "nonzero_exit")
    third = service.ask(shell("true", files=[{"from": "artifact://report/out/r@3"}]))
    assert verdict(third) == UNAVAILABLE


def test_a_large_input_and_output_travel_as_blobs(service):
    value = {"text": "é" * MIB, "n": 9007199254740993}
    request = {"unit": "echo", "input_blob": service.blobs.put(json.dumps(value).encode())}
    assert verdict(service.ask(request)) == ("failed", "output_too_large")

    result = service.must({**request, "large_output": True})
    content = service.blobs.get(result["output_blob"]["blob"])
    assert (result["output"], result["output_blob"]["size_bytes"]) == (None, len(content))
    assert json.loads(content) == value
    finished = service.events(result["run_id"])["finished"]
    assert finished["input_digest"] == finished["output_digest"] == canonical_digest(value)

    small = service.must({"unit": "echo", "input": {"a": 1}, "large_output": True})
    assert small["output"] == {"a": 1} and "output_blob" not in small
    fitting = {"text": "a" * 900_000}
    assert (
        service.must({"unit": "echo", "input": fitting, "large_output": True})["output"] == fitting
    )
    wrong = service.ask({"unit": "echo", "input_blob": service.blobs.put(b"[1]")})
    assert verdict(wrong) == ("rejected", "input_invalid")


def test_a_large_stdout_keeps_its_exact_bytes(service):
    content = b"start" + noise(3 * MIB)
    request = shell("cat a", files=[{"path": "a", "blob": service.blobs.put(content)}])
    result = service.must({**request, "large_output": True})
    assert result["stdout_blob"] == {"blob": digest(content), "size_bytes": len(content)}
    assert result["stdout"].startswith("start") and result["stdout_truncated"]

    counted = service.must(shell("seq 400000", large_output=True))
    expected = "".join(f"{n + 1}\n" for n in range(400_000)).encode()
    assert service.blobs.get(counted["stdout_blob"]["blob"]) == expected
    assert "stdout_blob" not in service.must(shell("seq 400000"))
