"""Files of requests as people save them, too large, after an interruption, and as a dry run."""

import json
import select
import signal
import subprocess
import sys

import pytest
from harness import BIN, PATIENCE, host_flags, once_text, rows, run, runfleet, until, write_unit

REQUESTS = [{"unit": "echo", "input": {"name": name}} for name in ("Zoë", 'a]}"', "😀")]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in REQUESTS)
PRETTY = "\n".join(json.dumps(each, indent=2, ensure_ascii=False) for each in REQUESTS)
SAVED = [
    LINES.encode(),
    LINES.replace("\n", "\r\n \r\n").encode("utf-8-sig"),
    LINES.replace("\n", "\r").rstrip().encode("utf-16"),
    ("\ufeff" + LINES).encode("utf-16-be"),
    LINES.encode("utf-32"),
    json.dumps(REQUESTS).encode(),
    json.dumps(REQUESTS, indent=4).replace("\n", "\r\n").encode("utf-16"),
    PRETTY.encode(),
]


def submit(fleet, *flags):
    fleet.create_topics()
    argv = [BIN / "runfleet", "submit", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(argv, env=fleet.env, text=True, **pipes)


def test_every_way_to_save_the_requests_sends_the_same(fleet):
    for content in SAVED:
        fleet.cli("submit", "--file=-", stdin=content)
    sent = [json.loads(value) for value in fleet.read("requests")]
    assert len({each.pop("run_id") for each in sent}) == len(sent)
    assert sent == REQUESTS * len(SAVED)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (LINES.encode() + b'{"unit": "echo"\n{"unit": "echo"}', ["line 4", "line 5, column 1"]),
        (json.dumps(REQUESTS, indent=1).encode()[:-1], ["line 1", "no closing bracket"]),
        (LINES.encode() + '{"unit": "café"}'.encode("cp1252"), ["line 4", "UTF-8"]),
        (LINES.encode("utf-16")[:-1], ["UTF-16LE", "cut short"]),
        (LINES.encode("utf-16-le"), ["without a byte order mark", "save it as UTF-8"]),
        (b'[{"unit": "echo"},\n 7]', ["line 2", "not a number"]),
        (b"[]", ["holds no request"]),
    ],
    ids=["brace", "array", "cp1252", "utf-16", "unmarked", "number", "empty"],
)
def test_a_bad_file_is_refused_by_its_place_before_kafka_is_asked(folder, content, words):
    path = folder / "requests.json"
    path.write_bytes(content)
    done = runfleet("submit", f"--file={path}", check=False, env={"HOME": str(folder)})
    assert done.returncode == 2
    assert all(word in done.stderr for word in [str(path), *words]), done.stderr
    assert not list(folder.glob(".local/state/runfleet/batches/*"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_manifests_settings_and_the_input_of_once_may_be_saved_so_too(folder, encoding):
    manifest = write_unit(folder / "units", "echo", ["cat"], metadata={"by": "Zoë"}) / "unit.json"
    digest = runfleet("unit", "digest", manifest).stdout
    text = json.dumps(json.loads(manifest.read_text()), indent=1, ensure_ascii=False)
    manifest.write_text(text, encoding, newline="\r\n")
    assert runfleet("unit", "digest", manifest).stdout == digest

    config = folder / "runfleet.yaml"
    config.write_text("units: units\ntenant: Zoë\n", encoding, newline="\r\n")
    flags = [f"--config={config}"]
    plain = rows(once_text(*REQUESTS, flags=flags))
    argv = (BIN / "runfleet-worker", "once", "--strictness=permissive", *flags)
    for results in (plain, rows(run(*argv, stdin=LINES.encode(encoding)).stdout)):
        found = [(each["tenant"], each["output"]) for each in results]
        assert found == [("Zoë", each["input"]) for each in REQUESTS]


@pytest.mark.parametrize(
    ("encoding", "cause"), [("cp1252", "is not UTF-8"), ("utf-16-le", "without a byte order mark")]
)
def test_a_file_in_another_encoding_is_refused_with_the_remedy(folder, encoding, cause):
    path = folder / "unit.json"
    path.write_text('{"hunter": "Zoë"}', encoding)
    commands = [
        ["runfleet", "unit", "digest", path],
        ["runfleet", "submit", "echo", f"--config={path}"],
        ["runfleet", "submit", "echo", f"--input=@{path}"],
        ["runfleet", "submit", "echo", "-F", path],
        ["runfleet", "submit", "echo", f"-Xsasl.password.file={path}"],
        ["runfleet", "cache", "list", f"--redis-url=redis://127.0.0.1:1?password_file={path}"],
        ["runfleet-worker", "once", "--strictness=permissive", f"--mount-allowlist={path}"],
    ]
    for program, *arguments in commands:
        done = run(BIN / program, *arguments, check=False, env={"HOME": str(folder)})
        said = done.stdout + done.stderr
        assert done.returncode != 0 and "hunter" not in said, said
        assert all(words in said for words in (str(path), cause, "as UTF-8")), said


def once_command(folder):
    write_unit(folder / "units", "echo", ["cat"])
    return [BIN / "runfleet-worker", "once", f"--units={folder / 'units'}", *host_flags()]


def test_once_reads_every_way_to_save_the_requests(folder):
    argv = once_command(folder)
    offsets = []
    for content in SAVED:
        results = rows(run(*argv, stdin=content).stdout)
        assert [each["output"] for each in results] == [each["input"] for each in REQUESTS]
        offsets.append([each["source"]["offset"] for each in results])
    assert offsets == [[1, 2, 3], [1, 3, 5], *[[1, 2, 3]] * 4, [2, 8, 14], [1, 7, 13]]


def test_once_rejects_each_bad_line_and_runs_the_others(folder):
    good = b'{"unit": "echo"}'
    bad = [b'{"unit": "echo"', b'{"input":', b'{"unit": "ec', b"[INFO] hi", good + b"}", b"\xe9"]
    results = rows(
        run(
            *once_command(folder), stdin=b"".join(b"%s\n%s\n" % (each, good) for each in bad)
        ).stdout
    )
    assert [each["source"]["offset"] for each in results] == list(range(1, 13))
    assert [each["reason"] for each in results] == ["invalid_request", None] * 6


def test_once_runs_no_half_of_a_request_that_closes_too_early(folder):
    text = '{\n  "unit": "echo",\n  "labels": {}},\n  "dry_run": true\n}\n'
    [result] = rows(run(*once_command(folder), stdin=text.encode()).stdout)
    assert result["reason"] == "invalid_request"


def test_once_does_not_count_indentation_against_the_size_of_a_request(folder):
    request = {"unit": "echo", "input": {"numbers": [1] * 100_000}}
    text = json.dumps(request, indent=8)
    assert len(text) > 2_000_000
    [result] = rows(run(*once_command(folder), stdin=text.encode()).stdout)
    assert result["output"] == request["input"]


def test_once_answers_while_its_input_is_open_and_tells_of_an_array_that_is_cut_short(folder):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(once_command(folder), encoding="utf-8", **pipes) as process:
        process.stdin.write("[\n")
        for comma, request in zip(["", ",\n", ",\n"], REQUESTS, strict=True):
            process.stdin.write(comma + json.dumps(request, indent=2) + "\n")
            process.stdin.flush()
            assert select.select([process.stdout], [], [], PATIENCE)[0]
            assert json.loads(process.stdout.readline())["output"] == request["input"]
        last, said = process.communicate(json.dumps(REQUESTS[0]), timeout=PATIENCE)
    assert json.loads(last)["status"] == "succeeded"
    assert process.returncode == 1 and "the array on line 1 has no closing bracket" in said


@pytest.mark.parametrize(
    ("source", "flags", "cause", "most_mib"),
    [
        (":", "--file=huge", "limit of 1024 MiB", 0),
        (":", "--file=- <huge", "limit of 1024 MiB", 0),
        (":", "--file=/dev/zero", "NUL byte", 0),
        ("yes", "--file=-", "line 1 starts no valid JSON", 0),
        ("yes | tr -d '\\n'", "--file=-", "line 1 starts no valid JSON", 0),
        ("""{ printf '{"input": "'; cat /dev/zero; }""", "--file=-", "limit of 256 MiB", 256),
        (":", "echo --input=@huge", "at most 128 MB", 0),
        (":", "echo --input=@/dev/zero", "limit of 128 MB", 128),
        (":", "echo --put=huge", "huge is larger than the blob store", 0),
        (":", "echo --put=.:all", "huge is larger than the blob store", 0),
    ],
)
def test_what_is_too_large_is_refused_before_much_of_it_is_read(
    fleet, source, flags, cause, most_mib
):
    work = fleet.folder / "work"
    work.mkdir()
    with (work / "huge").open("w") as huge:
        huge.write(LINES)
        huge.truncate(3 << 30)
    # The kernel adds the bytes that a process has read to those of the shell that waits for it.
    counted = f'"$0" submit {flags}; echo $?; grep rchar /proc/$$/io'
    argv = ["sh", "-c", f'{source} | sh -c "$0" "$1"', counted, BIN / "runfleet"]
    done = run(*argv, env=fleet.env, cwd=work)
    status, _, read_bytes = done.stdout.split()
    assert status == ("1" if "--put" in flags else "2") and cause in done.stderr, done.stderr
    assert int(read_bytes) < (most_mib + 2) << 20


def test_tiny_requests_take_little_more_memory_than_their_file(folder):
    path = folder / "tiny.jsonl"
    path.write_text("{}\n" * 3_000_000 + "x")
    # A child inherits its parent's peak of memory, so a fresh, small parent measures it.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    argv = [sys.executable, "-c", measure, BIN / "runfleet", "submit", f"--file={path}"]
    done = run(*argv, env={"ASAN_OPTIONS": "quarantine_size_mb=1"})
    assert "line 3000001 starts no valid JSON" in done.stderr
    assert int(done.stdout) < 100 << 10


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_submit_that_was_cut_off_is_repeated_without_its_side_effects(fleet, ending):
    fleet.gated_unit("charge", side_effect=True)
    fleet.start()
    path = fleet.folder / "orders.jsonl"
    path.write_text('{"unit": "charge"}\n' * 3)
    with submit(fleet, f"--file={path}", "--wait") as first:
        batch = fleet.await_starts(3)[0].rpartition("-")[0]
        first.send_signal(ending)
        _, said = first.communicate(timeout=PATIENCE)
    if ending == signal.SIGINT:
        assert first.returncode == 1 and "every request sent" in said and f"--batch {batch}" in said
    fleet.open_gate()
    path.write_text(json.dumps([{"unit": "charge"}] * 3, indent=2), "utf-16")

    def replayed(*flags):
        results = rows(fleet.cli("submit", f"--file={path}", "--wait", *flags).stdout)
        return [each["receipt"]["replayed"] for each in results]

    assert replayed() == replayed(f"--batch={batch}") == [True] * 3
    assert len(fleet.starts()) == 3
    assert replayed() == [False] * 3, "a batch that has finished is forgotten"


def test_a_submit_that_lost_its_reader_is_repeated_without_its_side_effects(fleet):
    fleet.gated_unit("charge", side_effect=True)
    fleet.start()
    path = fleet.folder / "orders.jsonl"
    path.write_text('{"unit": "charge"}\n')
    with submit(fleet, f"--file={path}", "--wait") as first:
        first.stdout.close()
        fleet.open_gate()
        assert first.wait(PATIENCE) == 1 and "--batch" in first.stderr.read()
    [result] = rows(fleet.cli("submit", f"--file={path}", "--wait").stdout)
    assert result["receipt"]["replayed"] and len(fleet.starts()) == 1


def test_an_interrupted_submit_lists_exactly_what_it_sent(fleet):
    path = fleet.folder / "many.jsonl"
    path.write_text('{"unit": "echo"}\n' * 30_000)
    bookmarks = fleet.folder / "user-state/runfleet/batches"
    with submit(
        fleet, f"--file={path}", "-Xlinger.ms=1000", "-Xbatch.num.messages=20000"
    ) as process:
        until(lambda: any(each.stat().st_size for each in bookmarks.glob("*")), "it to begin")
        process.send_signal(signal.SIGINT)
        listed, said = process.communicate(timeout=PATIENCE)
    sent = [json.loads(value)["run_id"] for value in fleet.read("requests")]
    assert [row["run_id"] for row in rows(listed)] == sent and len(sent) < 30_000
    assert process.returncode == 1 and f"the {len(sent)} that are listed were sent\n" in said


def test_a_dry_run_gives_each_verdict_and_runs_nothing(fleet):
    fleet.gated_unit("charge", side_effect=True)
    fleet.open_gate()
    fleet.start()
    real = {"unit": "charge", "run_id": "order-1"}
    requests = [real, {"unit": "absent"}, {"exec": {"argv": ["true"]}}]
    done = fleet.cli("submit", "--file=-", "--dry-run", stdin=json.dumps(requests), check=False)
    assert {row["line"] for row in rows(done.stdout)} == {1}
    verdicts = sorted((row["request"], row["admitted"], row["reason"]) for row in rows(done.stdout))
    assert verdicts == [
        (1, True, None),
        (2, False, "unit_not_found"),
        (3, False, "kind_not_allowed"),
    ]
    assert (done.returncode, fleet.starts()) == (1, [])
    assert json.loads(fleet.cli("submit", "charge", "--dry-run").stdout)["admitted"]
    assert fleet.ask(real)["receipt"]["replayed"] is False and fleet.starts() == ["order-1"]


def test_events_and_a_trace_pass_through_submit(fleet):
    fleet.unit("trace", 'echo "{\\"seen\\": \\"$TRACEPARENT\\"}"', side_effect=True)
    fleet.start("--dedupe-events")
    fleet.env["TRACEPARENT"] = parent = f"00-{'1' * 32}-{'2' * 16}-01"
    about = {"id": "7", "source": "/shop", "type": "order.placed"}
    event = {"specversion": "1.0", **about, "data": {"unit": "trace"}}
    first, second = fleet.ask(event), fleet.ask(event)
    assert (first["output"], first["cloudevent"]) == ({"seen": parent}, about)
    assert (first["receipt"]["replayed"], second["receipt"]["replayed"]) == (False, True)


def test_waiting_fetches_a_large_output_and_sends_what_any_release_takes(fleet):
    fleet.unit("large", "head -c 2000000 /dev/zero | tr '\\0' a", output_mode="text_stdout")
    fleet.start("--allow=exec")
    assert fleet.ask({"unit": "large"})["output"] == {"text": "a" * 2_000_000}
    command = {"exec": {"shell": "yes | head -c 2000000"}}
    assert fleet.ask(command)["stdout_truncated"]
    assert all("large_output" not in value for value in fleet.read("requests"))
    assert len(fleet.ask(command, "--large-output")["stdout"]) == 2_000_000


def test_a_dry_run_runs_nothing_on_a_topic_that_is_bound_to_a_unit(fleet):
    fleet.gated_unit("charge", side_effect=True)
    fleet.open_gate()
    topic = fleet.topic("orders")
    binding = {"unit": "charge", "start": "earliest", "mounts": [f"{fleet.shared}:rw"]}
    policy = {"tenant": "shop", "results_topic": fleet.topic("paid"), **binding}
    flag = f"--topics={json.dumps({topic: policy})}"
    fleet.create_topics()
    fleet.cli("topics", "create", "--partitions=1", flag)
    fleet.start(flag)
    [verdict] = rows(fleet.cli("submit", "charge", f"--topic={topic}", flag, "--dry-run").stdout)
    assert (verdict["admitted"], verdict["tenant"], fleet.starts()) == (True, "shop", [])


@pytest.mark.parametrize("words", [["top"], ["tpo"], ["unit", "digest"]])
def test_a_url_that_lacks_its_flag_shows_no_password(words):
    done = runfleet(*words, "rediss://me:hunter@2@localhost:1", check=False)
    assert done.returncode != 0 and "rediss://me:*@localhost:1" in done.stderr, done.stderr
    assert "hunter" not in done.stderr


def test_kafka_properties_and_their_password_may_be_utf_16(fleet):
    password, properties = fleet.folder / "password", fleet.folder / "kafka.properties"
    password.write_text("hunter2\r\n", "utf-16")
    properties.write_text(f"sasl.password.file={password}\r\nmessage.timeout.ms=x\r\n", "utf-16")
    done = fleet.cli("submit", "echo", "-F", properties, check=False)
    assert done.returncode == 2 and "message.timeout.ms" in done.stderr, done.stderr
