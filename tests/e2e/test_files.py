"""Files going into a run and coming out of it."""

# ruff: noqa: F811

import base64
import gzip
import json
import re

import pytest
from askers import (  # noqa: F401
    INVALID,
    MIB,
    STAGING_FAILED,
    SUCCEEDED,
    Once,
    backend,
    by_path,
    collect,
    new_name,
    owned_folder,
    shell,
    surveyed,
    temporary_folder,
    text_file,
    tool,
    worker,
)
from engines import podman  # noqa: F401
from harness import ROOT, once, schema, verdict, write_files, write_unit
from stores import digest

BINARY = bytes(range(256))
NOT_ALLOWED = ("rejected", "files_not_allowed")
SECRET = "sk_live_51Hx9Qm2"
MARKER = "[REDACTED:PAYMENTS_KEY]"
WANTS = {"environment_variables": [{"name": "KEY", "secret_ref": "payments.key"}]}
TEXT = {"output_mode": "text_stdout", "side_effect": False}
RUN_STDIN = ["sh", "-c", 'eval "$(sed \'s/^{"sh": "//; s/"}$//\')"']


def encoded(content):
    return base64.b64encode(content).decode()


def test_files_survive_the_round_trip(folder, backend):
    names = ["with space/é ü.txt", "n" * 200, "-rf", "new\nline", "*[a]"]
    files = [
        *(text_file(f"in/{name}", name) for name in names),
        text_file("in/empty"),
        text_file("in/nul", "a\0b\r\n", mode="600"),
        {"path": "in/binary", "base64": encoded(BINARY)},
        {"path": "in/hollow", "folder": True, "mode": "750"},
        {"path": "in/link", "link": "binary"},
        text_file("copy.sh", "#!/bin/sh\ncp -a in/. out && stat -c %a out/hollow", mode=0o755),
    ]
    with Once(folder, backend) as asker:
        result = asker.must(shell("./copy.sh", files=files, collect=collect("$OUTPUT_DIR/**")))
    got = {path.removeprefix("out/"): file for path, file in by_path(result).items()}

    assert (result["stdout"], result["files_limit_hit"]) == ("750\n", False)
    assert {name: file.get("text") for name, file in got.items() if name in names} == {
        name: name for name in names
    }
    assert set(got) - set(names) == {"empty", "nul", "binary", "link"}
    assert (got["empty"]["text"], got["empty"]["size_bytes"]) == ("", 0)
    assert (got["nul"]["mode"], got["nul"]["digest"]) == ("600", digest("a\0b\r\n"))
    for name in ("binary", "link"):
        assert got[name] == {
            "path": f"out/{name}",
            "size_bytes": 256,
            "mode": "644",
            "digest": digest(BINARY),
            "mime_type": "application/octet-stream",
            "truncated": False,
            "base64": encoded(BINARY),
        }


def test_a_command_gets_the_layout_and_its_variables(worker):
    script = 'pwd; for v in "$WORKSPACE_DIR" "$SKILLS_DIR" "$WORK_DIR" "$OUTPUT_DIR" "$RUN_DIR"; do'
    script += ' touch "$v/file" && echo "$v"; done'
    first, second = (worker.stdout(script).split() for _ in range(2))
    assert first[:5] == [f"/workspace{rest}" for rest in ("", "", "/skills", "/work", "/out")]
    assert re.fullmatch(r"/workspace/runs/run_\d{8}T\d{6}[^/]+", first[5])
    assert first[5] != second[5]


def test_files_apply_in_order_and_copies_keep_their_modes(worker):
    files = [
        text_file("skills/pdf/run", "old"),
        text_file("skills/pdf/run", "new", mode="755"),
        {"path": "skills/pdf/alias", "link": "run"},
        {"from": "skill://pdf"},
        {"from": "workspace://skills/pdf/run", "path": "one"},
        text_file("skills/pdf/run", "last"),
        {"path": "shortcut", "link": "work/inputs"},
        text_file("shortcut/through", "link"),
    ]
    assert worker.survey(files=files) == {
        "skills/pdf": ["d", 0o755],
        "skills/pdf/run": surveyed("last"),
        "skills/pdf/alias": ["l", "run"],
        "work/inputs": ["d", 0o755],
        "work/inputs/pdf": ["d", 0o755],
        "work/inputs/pdf/run": surveyed("new", 0o755),
        "work/inputs/pdf/alias": ["l", "run"],
        "work/inputs/through": surveyed("link"),
        "one": surveyed("new", 0o755),
        "shortcut": ["l", "work/inputs"],
    }


def test_a_read_only_file_cannot_be_changed_in_any_way(folder, backend):
    script = """
        for way in 'chmod u+w d/fixed' 'echo x >>d/fixed' 'rm -f d/fixed' 'mv d/free d/fixed' \
            'touch sealed/new' 'rmdir sealed'; do
            if (eval "$way") 2>/dev/null; then echo "$way worked"; fi
        done
        echo more >>d/free; cat d/fixed d/free
    """
    files = [
        text_file("d/fixed", "fixed\n", read_only=True),
        text_file("d/free", "free\n"),
        {"path": "sealed", "folder": True, "read_only": True},
    ]
    with Once(folder, backend) as asker:
        result = asker.ask(shell(script, files=files))
    if backend == "local":
        assert verdict(result) == ("rejected", "isolation_unavailable")
    else:
        assert (verdict(result), result["stdout"]) == (SUCCEEDED, "fixed\nfree\nmore\n"), result


@pytest.mark.parametrize(
    "fields",
    [
        {"files": [text_file("../a")]},
        {"files": [text_file("/tmp/a")]},
        {"files": [{"path": "a", "link": "../tmp"}]},
        {"files": [{"from": "workspace://../tmp"}]},
        {"collect": collect("../tmp/*")},
        {"collect": collect("/tmp/*")},
    ],
    ids=str,
)
def test_a_path_that_leaves_the_workspace_is_rejected(worker, fields):
    result = worker.ask(shell("true", **fields))
    assert verdict(result) == INVALID and "workspace" in result["message"]


@pytest.mark.parametrize(
    "file",
    [
        text_file("away/a"),
        text_file("nowhere"),
        text_file("away/a", read_only=True),
        {"path": "away/a", "folder": True},
        {"from": "workspace://away"},
    ],
    ids=str,
)
def test_nothing_is_staged_through_a_link_that_leads_out(worker, file):
    name = new_name()
    worker.stdout("ln -s /tmp away; ln -s /tmp/absent nowhere", workspace=name)
    result = worker.ask(shell("echo ran", files=[file], workspace=name))
    assert (verdict(result), result["stdout"]) == (STAGING_FAILED, ""), result["message"]


@pytest.mark.parametrize(
    ("files", "hint"),
    [
        ([text_file("a"), text_file("a/b")], "a/b"),
        ([text_file("a/b"), text_file("a")], "a"),
        ([{"from": "skill://absent"}], "skills/absent"),
        ([text_file("a/b"), {"from": "workspace://a", "path": "a/c"}], "into itself"),
    ],
)
def test_files_that_cannot_be_staged_stop_the_run(worker, files, hint):
    result = worker.ask(shell("echo ran", files=files))
    assert (verdict(result), result["stdout"]) == (STAGING_FAILED, "")
    assert hint in result["message"]


def test_host_files_are_copied_or_mounted_under_the_mount_policy(folder):
    data = folder / "data"
    write_files(data, {"set/a.csv": "1,2", "set/run": "#!/bin/sh", ".env": "KEY=1"})
    write_files(folder, {"private/b": "hidden"})
    (data / "escape").symlink_to(folder / "private")
    with Once(folder, mounts=[str(data)]) as asker:
        copies = [{"from": f"host://{data}/set"}, {"from": f"host://{data}/set/a.csv", "path": "b"}]
        found = asker.survey(files=copies)
        assert found["work/inputs/set/run"] == surveyed("#!/bin/sh", 0o755)
        assert found["work/inputs/set/a.csv"] == found["b"] == surveyed("1,2")
        asker.stdout("echo changed | tee b >work/inputs/set/a.csv", files=copies)

        mounted = [{"from": f"host://{data}/set", "path": "m", "read_only": True}]
        assert asker.stdout("! touch m/a.csv && cat m/a.csv", files=mounted) == "1,2"
        for source in (folder / "private", data / "escape", data / ".env"):
            refused = asker.ask(shell("true", files=[{"from": f"host://{source}"}]))
            assert verdict(refused) == ("rejected", "mount_not_allowed"), source
        whole = asker.ask(
            shell("cat d/.env d/escape/b", files=[{"from": f"host://{data}", "path": "d"}])
        )
        assert whole["stdout"] == ""
    assert (data / "set/a.csv").read_text() == "1,2"


def test_the_inputs_folder_is_read_only_and_not_for_units(folder):
    write_files(folder, {"inputs/a.txt": "given"})
    write_unit(folder / "units", "u", "ls -A", **TEXT)
    flags = [f"--inputs-dir={folder}/inputs", f"--units={folder}/units", "--allow=exec,code,tool"]
    *readers, unit = once(
        shell("! touch work/inputs/b && cat work/inputs/a.txt", workspace="w"),
        {"code": {"text": "```sh\ncat work/inputs/a.txt\n```"}},
        tool("read_file", filename="work/inputs/a.txt"),
        {"unit": "u"},
        flags=flags,
    )
    assert [(verdict(each), each["stdout"]) for each in readers] == [(SUCCEEDED, "given")] * 3
    assert readers[0]["workspace"]["entries"] == 0
    crowded = once(shell("true", files=[text_file("work/inputs/b", "")]), flags=flags)
    assert verdict(crowded) == NOT_ALLOWED and "another `path`" in crowded["message"]
    assert (verdict(unit), unit["stdout"]) == (SUCCEEDED, "")


TREE = ["a.txt", "b.txt", "c.md", ".hidden", "d/e.txt", "d/f/g.txt", "é.txt", "[x]"]


@pytest.mark.parametrize(
    ("globs", "paths"),
    [
        (["*.txt"], "a.txt b.txt é.txt"),
        (["**/*.txt"], "a.txt b.txt d/e.txt d/f/g.txt é.txt"),
        (["d/**"], "d/e.txt d/f/g.txt"),
        (["d/**/g.*", "?.txt"], "d/f/g.txt a.txt b.txt é.txt"),
        (["[!a].txt", "[a-b].*"], "b.txt é.txt a.txt"),
        (["*.{md,txt}"], "c.md a.txt b.txt é.txt"),
        (["*n", "\\[x]"], ".hidden [x]"),
        (["${WORKSPACE_DIR}/c.md", " "], "c.md"),
        (["d", "d/f", "absent/*"], ""),
    ],
    ids=str,
)
def test_globs_give_each_file_once_in_their_own_order(worker, globs, paths):
    result = worker.must(shell("true", files=[*map(text_file, TREE)], collect=collect(*globs)))
    assert [file["path"] for file in result["files"]] == paths.split()
    assert not result["files_limit_hit"]


@pytest.mark.parametrize(
    ("limit", "texts", "is_hit"),
    [
        ({"max_files": 3, "max_file_bytes": 4, "max_total_bytes": 9}, ["1234", "567", "89"], False),
        ({"max_files": 2}, ["1234", "567"], True),
        ({"max_file_bytes": 3}, ["123", "567", "89"], True),
        ({"max_total_bytes": 6}, ["1234", "56"], True),
        ({"max_total_bytes": 7}, ["1234", "567"], True),
    ],
    ids=str,
)
def test_a_limit_cuts_or_leaves_out_and_says_so(worker, limit, texts, is_hit):
    whole = {"a": "1234", "b": "567", "c": "89"}
    files = [text_file(path, text) for path, text in whole.items()]
    result = worker.must(shell("true", files=files, collect=collect("*", "c", **limit)))
    assert ([file["text"] for file in result["files"]], result["files_limit_hit"]) == (
        texts,
        is_hit,
    )
    for path, file in by_path(result).items():
        assert (file["size_bytes"], file["digest"]) == (len(whole[path]), digest(file["text"]))
        assert file["truncated"] == (file["text"] != whole[path])


def test_a_cut_within_a_character_loses_no_byte(worker):
    request = shell("printf aé >a", collect=collect("a", max_file_bytes=2))
    assert worker.must(request)["files"][0]["base64"] == encoded("aé".encode()[:2])


def test_the_type_comes_from_the_content_and_not_the_name(worker):
    samples = {
        "image/png": b"\x89PNG\r\n\x1a\n" + BINARY,
        "application/pdf": b"%PDF-1.7\n",
        "application/gzip": gzip.compress(b"a"),
        "text/html; charset=utf-8": b"\n <!DOCTYPE html><p>",
        "text/plain; charset=utf-8": "é".encode() * 1000,
        "application/octet-stream": "é".encode("latin-1"),
    }
    contents = enumerate(samples.values())
    files = [{"path": f"{n}.jpg", "base64": encoded(content)} for n, content in contents]
    result = worker.must(shell("true", files=files, collect=collect("*.jpg")))
    assert [file["mime_type"] for file in result["files"]] == list(samples)


def test_nothing_is_collected_through_a_link_that_leads_out(worker):
    script = """
        mkdir /tmp/d; echo outside >/tmp/d/file; cd out; mkfifo pipe
        ln -s /tmp/d/file absolute; ln -s ../../tmp/d/file relative; ln -s absent dangling
        ln -s loop loop; ln -s /tmp/d folder; printf inside >../real; ln -s /workspace/real fine
    """
    result = worker.must(shell(script, collect=collect("out/**", "out/folder/*")))
    got = by_path(result)
    assert got.pop("out/fine")["text"] == "inside"
    assert set(got) == {
        f"out/{name}" for name in ["absolute", "relative", "dangling", "loop", "folder"]
    }
    assert all(set(file) == {"path", "refused"} for file in got.values())


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("exit 3", ("failed", "nonzero_exit")),
        ("kill -9 $$", ("failed", "killed_by_signal")),
        ("sleep 600", ("timed_out", "timeout")),
    ],
)
def test_files_are_collected_after_a_failure(worker, ending, expected):
    limits = {"timeout_seconds": 1 if "sleep" in ending else 60}
    request = shell(f"printf half >out/log; {ending}", collect=collect("out/*"), limits=limits)
    result = worker.ask(request)
    assert (verdict(result), result["files"][0]["text"]) == (expected, "half")


def test_only_a_request_that_collects_is_told_of_limits(worker):
    result = worker.must(shell("touch $OUTPUT_DIR/a"))
    assert result["files"] == [] and "files_limit_hit" not in result


def test_once_says_that_it_has_no_blob_store(worker):
    absent = worker.ask(shell("true", files=[{"path": "a", "blob": digest("")}]))
    large = worker.ask(shell("head -c 300000 /dev/zero >a", collect=collect("a")))
    assert absent["status"] == "rejected" and verdict(large) == ("failed", "collect_failed")
    assert "once" in absent["message"] and "once" in large["message"]


def test_a_policy_of_commands_is_not_undone_by_files(folder):
    files = [text_file("cat", "#!/bin/sh\necho other", mode="755")]
    with Once(folder, commands=["cat", "bash"]) as asker:
        assert asker.must({"exec": {"argv": ["cat", "cat"]}, "files": files})["stdout"][:2] == "#!"
        asker.must({"code": {"text": "```sh\ntrue\n```"}})
        for request in [
            {"exec": {"argv": ["cat"], "env": {"PATH": "/workspace"}}, "files": files},
            {"exec": {"argv": ["cat"], "env": {"LD_LIBRARY_PATH": "."}}, "workspace": "w"},
        ]:
            assert verdict(asker.ask(request)) == NOT_ALLOWED, request
        for request in [
            {"code": {"text": "```sh\ntrue\n```\n```py\npass\n```"}},
            tool("run_python", code=""),
            tool("shell", command="cat"),
        ]:
            assert verdict(asker.ask(request)) == ("rejected", "command_not_allowed"), request


@pytest.fixture(scope="module")
def units():
    """Gives a worker for a list of kinds. Each unit runs the script `sh` of its input."""
    with temporary_folder() as folder:
        own = {"own": "unit's", "lib/a": "unit's"}
        accepts = {"accepts_files": True}
        write_unit(folder / "units", "plain", RUN_STDIN, own, **TEXT)
        write_unit(folder / "units", "open", RUN_STDIN, own, accepts, **TEXT)
        write_unit(folder / "units", "keyed", RUN_STDIN, own, **WANTS, **TEXT)
        write_unit(folder / "units", "keyed-open", RUN_STDIN, own, accepts, **WANTS, **TEXT)
        write_files(folder, {"secrets/payments.key": SECRET})
        flags = [f"--units={folder}/units", f"--secrets-dir={folder}/secrets"]
        policy = {"secrets": {"keyed*": ["payments.key"]}, "mounts": [f"{folder}/units"]}
        with (
            Once(owned_folder(folder), flags=flags, allow=["unit"], **policy) as strict,
            Once(owned_folder(folder), flags=flags, **policy) as lenient,
        ):
            yield {"strict": strict, "lenient": lenient}


def unit(name, script="true", **fields):
    return {"unit": name, "input": {"sh": script}, **fields}


@pytest.mark.parametrize(
    ("policy", "name", "is_trusting"),
    [
        ("strict", "plain", False),
        ("strict", "open", True),
        ("lenient", "plain", True),
        ("lenient", "keyed", False),
        ("lenient", "keyed-open", True),
    ],
)
def test_a_unit_takes_files_beside_its_own_only_where_that_is_safe(
    units, policy, name, is_trusting
):
    asker = units[policy]
    given = unit(name, "cat work/inputs/a; ls -A", files=[text_file("work/inputs/a", "given\n")])
    assert asker.must(given)["stdout"].split() == ["given", "lib", "own", "work"]

    mount = {"source": f"{asker.folder.parent}/units", "target": "/workspace/json"}
    for fields in ({"files": [text_file("json.py")]}, {"workspace": name}, {"mounts": [mount]}):
        result = asker.ask(unit(name, **fields))
        assert verdict(result) == (SUCCEEDED if is_trusting else NOT_ALLOWED), fields
        assert is_trusting or "accepts_files" in result["message"]


@pytest.mark.parametrize(
    "files",
    [
        [text_file("own", "request's")],
        [text_file("lib/a", "request's", read_only=True)],
        [{"path": "lib", "link": "."}],
        [{"path": "alias", "link": "own"}, text_file("alias", "request's")],
        [text_file("x/own", "request's"), {"from": "workspace://x", "path": "."}],
    ],
    ids=str,
)
def test_a_file_never_replaces_one_of_the_units(units, files):
    result = units["strict"].ask(unit("open", "cat own lib/a", files=files))
    assert verdict(result) in (NOT_ALLOWED, STAGING_FAILED), result["stdout"]


def test_a_units_files_lie_over_a_workspace_and_are_not_saved(units):
    asker, name = units["lenient"], new_name()
    asker.stdout("mkdir lib; printf mine | tee own lib/b >other", workspace=name)
    before = asker.survey(workspace=name)
    script = "cat own lib/a other; printf x | tee own lib/a lib/c >new; "
    script += "mkdir __pycache__ lib/__pycache__"
    assert asker.must(unit("plain", script, workspace=name))["stdout"] == "unit'sunit'smine"
    assert asker.survey(workspace=name) == {**before, "new": surveyed("x"), "lib/c": surveyed("x")}

    fresh = new_name()
    assert asker.must(unit("plain", "echo x >lib/a", workspace=fresh))["workspace"]["entries"] == 0
    asker.must(unit("plain", "mkdir lib/deep; printf x >lib/deep/c", workspace=fresh))
    assert asker.stdout("find lib", workspace=fresh).split() == ["lib", "lib/deep", "lib/deep/c"]


def test_what_carries_input_and_output_is_no_part_of_a_workspace(folder):
    modes = {"input_mode": "input_file_json", "output_mode": "output_file_json"}
    write_unit(folder / "units", "files", 'cp "$ZEROTH_INPUT_FILE" "$ZEROTH_OUTPUT_FILE"', **modes)
    answer = (
        'echo "---OPENJARVIS_OUTPUT_START---{\\"metadata\\": $(cat)}---OPENJARVIS_OUTPUT_END---"'
    )
    write_unit(folder / "units", "agent", answer, extras={"protocol": "agent"})
    source = "import json; print(json.dumps({'a': open('a').read()}))"
    with Once(folder, flags=[f"--units={folder}/units"]) as asker:
        asker.stdout("printf saved >a", workspace="w")
        files, agent, inline = (
            asker.must({**request, "input": {"n": 1}, "workspace": "w"})
            for request in ({"unit": "files"}, {"unit": "agent"}, {"inline": {"source": source}})
        )
    assert (files["output"], inline["output"]) == ({"n": 1}, {"a": "saved"})
    assert agent["output"]["metadata"]["_workspace"] == "w"
    assert inline["workspace"]["revision"] == 1


def test_secrets_are_redacted_in_collected_files(units):
    asker = units["lenient"]
    script = "mkdir -p out; echo a $KEY b >out/text; (head -c 1 /dev/zero; printf $KEY) >out/nul"
    got = by_path(asker.must(unit("keyed", script, collect=collect("out/*"))))
    assert got["out/text"]["text"] == f"a {MARKER} b\n"
    assert got["out/text"]["digest"] == digest(f"a {MARKER} b\n")
    assert got["out/nul"]["digest"] == digest(f"\0{MARKER}")

    cut = asker.must(unit("keyed", script, collect=collect("out/text", max_file_bytes=14)))
    assert SECRET[:8] not in json.dumps(cut) and cut["files"][0]["truncated"]
    named = asker.ask(unit("keyed", "mkdir -p out; touch out/$KEY", collect=collect("out/*")))
    assert SECRET not in json.dumps(named)
    large = "mkdir -p out; head -c 17000000 /dev/zero >out/large"
    refused = asker.ask(unit("keyed", large, collect=collect("out/*", max_file_bytes=32 * MIB)))
    assert "refused" in refused["files"][0]


def test_a_requests_own_secret_is_redacted_in_files_and_messages(folder):
    write_files(folder, {"secrets/payments.key": SECRET})
    flags = [f"--secrets-dir={folder}/secrets"]
    with Once(folder, flags=flags, secrets={"exec": ["payments.key"]}) as asker:
        fields = {"secrets": {"KEY": "payments.key"}, "collect": collect("a"), "workspace": "w"}
        assert asker.must(shell("printf $KEY >a", **fields))["files"][0]["text"] == MARKER
        assert asker.survey(workspace="w") == {}
        too_deep = asker.ask(shell(f"mkdir -p $KEY{'/d' * 140}", **fields))
        assert MARKER in too_deep["message"] and SECRET not in json.dumps(too_deep)


def test_a_unit_with_secrets_shows_only_its_output_folder(units):
    asker = units["lenient"]
    for glob in ("own", "**", "out*/a", "{out,lib}/a"):
        assert verdict(asker.ask(unit("keyed", collect=collect(glob)))) == NOT_ALLOWED, glob
    for name in ("plain", "keyed-open"):
        assert asker.must(unit(name, collect=collect("own")))["files"][0]["text"] == "unit's"


def test_the_result_schema_names_every_reason_and_the_manual_explains_it():
    codes = set(re.findall(r'X\(ERR_\w+, "(\w+)"', (ROOT / "shared/base/error.h").read_text()))
    reasons = set(schema("result").schema["properties"]["reason"]["examples"])
    assert reasons == codes - {"none", "usage", "unreachable", "malformed", "result_refused"}
    manual = (ROOT / "docs/records.md").read_text()
    assert [reason for reason in sorted(reasons) if f"`{reason}`" not in manual] == []
