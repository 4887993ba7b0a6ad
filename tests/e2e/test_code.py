"""Requests of the kind `code`. How blocks are found in a text is in the Check suites."""

# ruff: noqa: F811

import pytest
from askers import INVALID, SUCCEEDED, Once, backend, new_name, text_file, worker  # noqa: F401
from engines import podman  # noqa: F401
from harness import once, verdict

ANSWER = """First the data:\r
\r
```python\r
import helper\r
open("out/n", "w").write(str(helper.double(21)))\r
print("written")\r
```\r
It gives:
```json
{"n": 42}
```
1. Then:
   ```bash
   [[ -s out/n ]] && cat "$OUTPUT_DIR/n"
   echo warned >&2
   ```
"""


def block(language, code, **fields):
    return {"language": language, "code": code, **fields}


def code(*blocks, **options):
    return {"code": {"blocks": list(blocks), **options}}


def column(result, key):
    return [each[key] for each in result["output"]["blocks"]]


def test_the_blocks_of_a_text_run_in_turn_on_the_same_files(folder, backend):
    files = [text_file("helper.py", "def double(n): return 2 * n")]
    with Once(folder, backend) as asker:
        result = asker.must(
            {"code": {"text": ANSWER}, "files": files, "collect": {"globs": ["out/*"]}}
        )
    assert (result["stdout"], result["stderr"]) == ("written\n42", "warned\n")
    assert (result["exit_code"], result["files"][0]["text"]) == (0, "42")
    assert column(result, "index") == [0, 1, 2]
    assert column(result, "language") == ["python", "json", "bash"]
    assert column(result, "status") == ["succeeded", "skipped", "succeeded"]
    assert column(result, "reason") == [None, "unsupported_language", None]
    assert column(result, "exit_code") == [0, None, 0]
    assert column(result, "stdout") == ["written\n", "", "42"]


def test_the_delimiter_can_be_set(worker):
    text = "```sh\necho no\n``` <run>py\nprint('```')\n</run>"
    delimiter = {"start": "<run>", "end": "</run>"}
    assert worker.must({"code": {"text": text, "delimiter": delimiter}})["stdout"] == "```\n"


def test_the_first_failure_is_the_runs_and_the_rest_still_run(worker):
    blocks = [
        block("sh", "echo a"),
        block("sh", "echo b; exit 3"),
        block("py", "1 / 0"),
        block("sh", "kill -SEGV $$"),
        block("sh", "echo c"),
    ]
    result = worker.ask(code(*blocks))
    assert (verdict(result), result["exit_code"]) == (("failed", "nonzero_exit"), 3)
    assert result["stdout"] == "a\nb\nc\n" and "ZeroDivisionError" in column(result, "stderr")[2]
    assert column(result, "status") == ["succeeded", "failed", "failed", "failed", "succeeded"]
    assert column(result, "exit_code") == [0, 3, 1, None, 0]
    assert (column(result, "reason")[3], column(result, "signal")[3]) == ("killed_by_signal", 11)

    stopped = worker.ask(code(*blocks, stop_on_failure=True))
    assert (stopped["exit_code"], stopped["stdout"]) == (3, "a\nb\n")
    assert column(stopped, "status") == ["succeeded", "failed", *["skipped"] * 3]


def test_a_block_that_times_out_is_killed_whole_and_the_next_runs(worker):
    slow = block("sh", "setsid sleep 600 & echo $! >pid; echo half; wait")
    after = block("sh", "! kill -0 $(cat pid) && echo gone", timeout_seconds=60)
    result = worker.ask(code(slow, after, timeout_seconds=1))
    assert (verdict(result), result["stdout"]) == (("timed_out", "timeout"), "half\ngone\n")
    assert column(result, "status") == ["timed_out", "succeeded"]
    assert 1000 <= column(result, "wall_ms")[0] < 30_000


def test_the_runs_timeout_covers_all_blocks(worker):
    blocks = code(block("sh", "sleep 600", timeout_seconds=600), block("sh", "echo late"))
    result = worker.ask({**blocks, "limits": {"timeout_seconds": 0.5}})
    assert (verdict(result), result["stdout"]) == (("timed_out", "timeout"), "")
    assert column(result, "status") == ["timed_out", "skipped"]


def test_a_block_keeps_less_of_its_output_than_the_run(worker):
    result = worker.must(code(block("py", "print('é' * 20000)"), block("sh", "echo end")))
    assert (result["stdout"], result["stdout_truncated"]) == ("é" * 20000 + "\nend\n", False)
    assert column(result, "stdout") == ["é" * 4096, "end\n"]
    assert column(result, "stdout_truncated") == [True, False]


def test_the_most_blocks_with_the_most_output_still_get_their_results(worker):
    noisy = block("sh", r"head -c 100000 /dev/zero | tr '\0' '\1' | tee /dev/stderr")
    result = worker.must(code(*[noisy] * 32))
    assert column(result, "status") == ["succeeded"] * 32 and result["stdout_truncated"]


def test_a_block_may_be_larger_than_an_argument(worker):
    source = f"print(len('{'x' * 500_000}'))"
    assert worker.must(code(block("python3", source), block("sh", "")))["stdout"] == "500000\n"


def test_a_block_does_not_read_its_own_source_as_input(worker):
    assert worker.must(code(block("bash", "cat\necho after")))["stdout"] == "after\n"


def test_scripts_leave_no_trace_in_a_workspace(worker):
    result = worker.must({**code(block("py", "pass"), block("sh", ":")), "workspace": new_name()})
    assert (result["workspace"]["changed"], result["workspace"]["entries"]) == (False, 0)


@pytest.mark.parametrize("body", [{"text": "print(1)"}, {"blocks": [block("ruby", "p 1")]}])
def test_code_that_cannot_run_is_rejected(worker, body):
    result = worker.ask({"code": body})
    assert verdict(result) == INVALID and "python" in result["message"]


def test_code_needs_its_own_grant():
    request = code(block("sh", "true"))
    assert verdict(once(request, flags=["--allow=exec,tool"])) == ("rejected", "kind_not_allowed")
    assert verdict(once(request, flags=["--allow=code"])) == SUCCEEDED
    local = once(request, flags=["--allow=code", "--backend=local"])
    assert verdict(local) == ("rejected", "isolation_unavailable")


def test_a_block_that_the_text_cuts_off_is_reported_and_does_not_run(worker):
    result = worker.must({"code": {"text": "```sh\necho one\n```\n```sh\necho two\n"}})
    assert (column(result, "reason"), result["stdout"]) == ([None, "unclosed_block"], "one\n")
