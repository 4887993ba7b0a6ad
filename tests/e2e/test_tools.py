"""The six tools. tests/shared/record/tool_test.c holds schemas/tools.json against the worker."""

# ruff: noqa: F811

import base64
import json
import re

import jsonschema
import pytest
from askers import (  # noqa: F401
    INVALID,
    Once,
    backend,
    new_name,
    surveyed,
    text_file,
    tool,
    worker,
)
from engines import podman  # noqa: F401
from harness import ROOT, once, verdict

TOOLS = json.loads((ROOT / "schemas/tools.json").read_text())
PARAMETERS = {each["function"]["name"]: each["function"]["parameters"] for each in TOOLS}
FAILED = ("failed", "tool_failed")
LINES = "one\ntwo\nthrée\n"


def call(name, **arguments):
    """One that a model could make."""
    jsonschema.validate(arguments, PARAMETERS[name], jsonschema.Draft202012Validator)
    return tool(name, **arguments)


def answer(asker, request, **fields):
    return asker.must({**request, **fields})["output"]["text"]


def test_a_model_writes_patches_and_runs_a_program(folder, backend):
    with Once(folder, backend) as asker:

        def use(name, **arguments):
            return answer(asker, call(name, **arguments), workspace="w")

        source = "#!/bin/sh\necho old\n"
        written = use("write_file", file_path="src/a b", content=source, mode="755")
        assert written == "Wrote 19 bytes to src/a b"
        patched = use("patch_file", file_path="src/a b", from_line=2, to_line=2, content="cat")
        assert patched == "2 lines written to src/a b"
        shown = use("read_file", filename="/workspace/src/a b", line_numbers=True)
        assert shown == "1\t#!/bin/sh\n2\tcat\n"
        listed = use("list_files", directory="src")
        assert re.fullmatch(r"-rwxr-xr-x {7}14 [A-Z][a-z]{2} \d\d \d\d:\d\d a b", listed)
        assert use("shell", command="'./a b'", cwd="src", stdin="fed", timeout=60) == "fed"
        program = "import os; print(input(), *os.listdir())"
        assert use("run_python", code=program, cwd="src", stdin="only", timeout=60) == "only a b"
        for mistyped in (
            call("shell", command="ls", cwd="scr"),
            call("run_python", code="", cwd="scr"),
        ):
            result = asker.ask({**mistyped, "workspace": "w"})
            assert verdict(result) == ("failed", "staging_failed")
            assert "cwd scr: No such file or directory. Nothing has run" in result["message"]
        assert "scr" not in use("list_files")


@pytest.mark.parametrize(
    "request_",
    [
        call("shell", command="echo said; echo warned >&2; exit 3", timeout=60),
        call("run_python", code="import os; print('said'); os.write(2, b'warned\\n'); exit(3)"),
    ],
    ids=["shell", "run_python"],
)
def test_a_model_is_told_of_both_streams_and_the_exit_code(worker, request_):
    result = worker.ask(request_)
    assert (verdict(result), result["exit_code"]) == (("failed", "nonzero_exit"), 3)
    assert (result["stdout"], result["stderr"]) == ("said\n", "warned\n")
    assert result["output"]["text"] == "said\n\n[stderr]\nwarned\n\n[exit code: 3]"


@pytest.mark.parametrize(
    "request_",
    [
        call("shell", command="echo half; sleep 600", timeout=1),
        call("run_python", code="import time; print('half'); time.sleep(600)", timeout=1.5),
    ],
    ids=["shell", "run_python"],
)
def test_a_timeout_keeps_what_was_printed(worker, request_):
    result = worker.ask(request_)
    assert (verdict(result), result["stdout"]) == (("timed_out", "timeout"), "half\n")
    seconds = request_["tool"]["arguments"]["timeout"]
    assert result["output"]["text"] == f"half\n\n[timeout after {seconds}s]"


def test_the_answer_is_never_empty_and_a_long_one_keeps_its_head_and_tail(worker):
    assert answer(worker, call("shell", command="true")) == "(no output)"
    for count in (100_000, 165_669, 500_000):  # Within the 1 MiB of a stream, just past, far past.
        whole = "".join(f"{n}\n" for n in range(1, count + 1))
        command = f"seq {count}; seq {count} >&2; exit 2"
        result = worker.ask(call("shell", command=command, timeout=60))
        assert whole.startswith(result["stdout"])
        text = result["output"]["text"].removesuffix("\n[exit code: 2]")
        output, errors = text.split("\n[stderr]\n")
        head, tail = output.split(f"...[truncated: the middle of {len(whole)} bytes]...")
        assert output == errors and whole.startswith(head) and whole.endswith(tail)
        assert 25_000 < len(head) < 32_768 and 25_000 < len(tail) < 32_768


def test_arguments_may_come_as_the_text_that_a_model_wrote(worker):
    request = {"tool": {"name": "shell", "arguments": '{"command": "echo a", "timeout": "60"}'}}
    assert worker.must(request)["stdout"] == "a\n"


@pytest.mark.parametrize(
    ("content", "arguments", "text"),
    [
        (LINES, {}, LINES),
        ("", {}, ""),
        (LINES, {"start_line": 2}, "two\nthrée\n"),
        (LINES, {"start_line": 2, "end_line": 2, "line_numbers": True}, "2\ttwo\n"),
        (LINES, {"end_line": 99, "max_chars": 14}, LINES),
        (LINES, {"start_line": 99}, ""),
        (LINES, {"start_line": 3, "max_chars": 4}, "thré\n...[truncated]"),
        ("x" * 32769, {}, "x" * 32768 + "\n...[truncated]"),
        ("a\r\nb", {"line_numbers": True}, "1\ta\r\n2\tb"),
        (b"\xff\0a", {}, "Encoded binary data HEX: ff0061"),
        (b"\xff\0a", {"max_chars": 2}, "Encoded binary data HEX: ff00\n...[truncated]"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_read_file(worker, content, arguments, text):
    content = content.encode() if isinstance(content, str) else content
    files = [{"path": "a", "base64": base64.b64encode(content).decode()}]
    result = worker.must({**call("read_file", filename="a", **arguments), "files": files})
    assert result["output"]["text"] == result["stdout"] == text


@pytest.mark.parametrize(
    ("before", "lines", "content", "after"),
    [
        (LINES, (2, 2), "2", "one\n2\nthrée\n"),
        (LINES, (1, 3), "a\nb\n", "a\nb\n"),
        (LINES, (1, 0), "0", f"0\n{LINES}"),
        (LINES, (4, 3), "4", f"{LINES}4\n"),
        (LINES, (2, 3), "", "one\n"),
        ("", (1, 0), "a", "a\n"),
        ("a", (2, 1), "b", "a\nb\n"),
        ("a\r\nb\r\n", (2, 2), "c\nd", "a\r\nc\r\nd\r\n"),
    ],
    ids=ascii,
)
def test_patch_file(worker, before, lines, content, after):
    request = call(
        "patch_file", file_path="a", from_line=lines[0], to_line=lines[1], content=content
    )
    request |= {"files": [text_file("a", before, mode="750")], "collect": {"globs": ["**"]}}
    result = worker.must(request)
    assert result["output"]["text"] == f"{len(after.splitlines())} lines written to a"
    assert [(file["text"], file["mode"]) for file in result["files"]] == [(after, "750")]


def test_write_file_keeps_a_mode_and_writes_through_a_link(worker):
    name, large = new_name(), "é" * 100_000 + "\0"
    worker.stdout("touch a b; chmod 700 a b; ln -s a link", workspace=name)
    for path, mode in (("link", {}), ("b", {"mode": "640"}), ("c", {})):
        answer(worker, call("write_file", file_path=path, content=large, **mode), workspace=name)
    assert worker.survey(workspace=name) == {
        "a": surveyed(large, 0o700),
        "b": surveyed(large, 0o640),
        "c": surveyed(large),
        "link": ["l", "a"],
    }


def test_list_files_shows_one_level_with_folders_first(worker):
    files = [
        *map(text_file, ["d/b", "d/.a", "d/z/deep", "d/line\nbreak"]),
        {"path": "e", "folder": True},
    ]
    rows = answer(worker, call("list_files", directory="d"), files=files).split("\n")
    assert [row.split()[-1] for row in rows[:3]] == ["z/", ".a", "b"] and len(rows) == 4
    assert [row[:10] for row in rows[:2]] == ["drwxr-xr-x", "-rw-r--r--"]
    assert answer(worker, call("list_files", directory="e"), files=files) == "(empty directory)"
    assert " e/" in answer(worker, call("list_files"), files=files)


@pytest.fixture(scope="module")
def furnished(worker):
    name = new_name()
    script = r"echo 1 >a; printf '\377' >binary; mkdir d; ln -s /tmp away; ln -s /etc/passwd users"
    worker.stdout(script, workspace=name)
    return name


@pytest.mark.parametrize(
    ("request_", "hint"),
    [
        (call("read_file", filename="absent"), "No such file"),
        (call("read_file", filename="d"), "list_files"),
        (call("read_file", filename="binary", binary_as_hex=False), "binary_as_hex"),
        (call("read_file", filename="users"), "out of the workspace"),
        (call("list_files", directory="absent"), "No such file"),
        (call("list_files", directory="away"), "out of the workspace"),
        (call("write_file", file_path="d", content=""), "directory"),
        (call("write_file", file_path="away/a", content=""), "out of the workspace"),
        (call("write_file", file_path="fixed", content=""), "fixed"),
        (call("patch_file", file_path="a", from_line=1, to_line=2, content=""), "has 1 lines"),
        (call("patch_file", file_path="a", from_line=3, to_line=2, content="b"), "has 1 lines"),
        (call("patch_file", file_path="absent", from_line=1, to_line=0, content="b"), "No such"),
    ],
    ids=lambda value: value if isinstance(value, str) else value["tool"]["name"],
)
def test_a_file_tool_that_fails_says_why_and_changes_nothing(worker, furnished, request_, hint):
    files = [text_file("fixed", read_only=True)]
    result = worker.ask({**request_, "workspace": furnished, "files": files})
    assert verdict(result) == FAILED and not result["workspace"]["changed"]
    assert hint in result["output"]["text"] and hint in result["message"]


@pytest.mark.parametrize(
    "request_",
    [
        call("read_file", filename="/etc/passwd"),
        call("write_file", file_path="../tmp/a", content=""),
        call("shell", command="pwd", cwd="/tmp"),
    ],
    ids=lambda value: value["tool"]["name"],
)
def test_a_path_outside_the_workspace_is_rejected(worker, request_):
    result = worker.ask(request_)
    assert verdict(result) == INVALID and "leaves the workspace" in result["message"]


def test_tools_need_their_own_grant():
    result = once(call("list_files"), flags=["--allow=exec,code"])
    assert verdict(result) == ("rejected", "kind_not_allowed")
