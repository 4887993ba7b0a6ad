"""`submit --file` with files as people save them, after an interruption, and as a dry run."""

import json
import signal
import subprocess

import pytest
from harness import BIN, PATIENCE, once_text, rows, run, runfleet, until, write_unit

REQUESTS = [{"unit": "echo", "input": {"name": name}} for name in ("Zoë", 'a]}"', "😀")]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in REQUESTS)
PRETTY = "\n".join(json.dumps(each, indent=2, ensure_ascii=False) for each in REQUESTS)
SAVED = [
    LINES.encode(),
    LINES.replace("\n", "\r\n \r\n").encode("utf-8-sig"),
    LINES.replace("\n", "\r").rstrip().encode("utf-16"),
    LINES.encode("utf-16-be"),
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
        (b'[{"unit": "echo"},\n 7]', ["line 2", "not a number"]),
        (b"[]", ["holds no request"]),
    ],
    ids=["brace", "array", "cp1252", "utf-16", "number", "empty"],
)
def test_a_bad_file_is_refused_by_its_place_before_kafka_is_asked(folder, content, words):
    path = folder / "requests.json"
    path.write_bytes(content)
    done = runfleet("submit", f"--file={path}", check=False, env={"HOME": str(folder)})
    assert done.returncode == 2
    assert all(word in done.stderr for word in [str(path), *words]), done.stderr
    assert not list(folder.glob(".local/state/runfleet/batches/*"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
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
