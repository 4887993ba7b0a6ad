"""What an auditor does: verify, checkpoint, replay, reconcile and report."""

import csv
import io
import json
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from html.parser import HTMLParser
from pathlib import Path

import pytest
from conftest import scratch_folder
from harness import BIN, Fleet, checked, lines, rows, run, runfleet, schema, until
from publishing import Team

HOSTILE = '=HYPERLINK("x")<script>alert(1)</script>\x1b[31m,\n"'


@pytest.fixture(scope="module")
def past(stack):
    """A fleet whose two workers have stopped. Tests only read its topics."""
    fleet = Fleet(stack, scratch_folder())
    fleet.unit("echo", ["cat"])
    fleet.unit("fail", "exit 3")
    for tenant in ("shop", "lab"):
        worker = fleet.start(f"--tenant={tenant}")
        for number, unit in enumerate(["echo", "echo", "fail", HOSTILE]):
            fleet.ask({"unit": unit, "run_id": f"{tenant}-{number}"})
        fleet.ask({"unit": "echo", "run_id": HOSTILE if tenant == "lab" else "007"})
        worker.stop()
    fleet.export = lines(fleet.cli("audit", "replay").stdout)
    fleet.export.sort(key=lambda line: json.loads(line)["chain"])
    yield fleet
    run("rm", "-rf", fleet.folder)


def verify(fleet, export, *flags):
    """Also asks the outside verifier, unless there is a checkpoint."""
    path = fleet.folder / "export.jsonl"
    path.write_text("".join(line + "\n" for line in export), errors="surrogateescape")
    report = fleet.verify(f"--file={path}", *flags)
    if not flags:
        script = Path(__file__).with_name("outside_verifier.py")
        outside = run(sys.executable, script, path, f"{fleet.key}.pub", check=False)
        assert (outside.returncode == 0) == report["verified"], outside.stderr
        assert not report["verified"] or int(outside.stdout) == report["sealed_records"]
    return report


def findings(report, severity="fault"):
    return [
        (each["finding"], each["seq"], each.get("line", each.get("offset")))
        for each in report["findings"]
        if each["severity"] == severity
    ]


def forged(line, **changes):
    return json.dumps({**json.loads(line), **changes}, separators=(",", ":"))


def fork(export):
    first = forged(export[2], run_id="other")
    return [first, forged(export[3], prev=run("sha256sum", stdin=first).stdout[:64])]


# The first chain has an event at each even number, and a seal at each odd one, from number 2 on.
TAMPERINGS = {
    "edited": (lambda e: [*e[:4], forged(e[4], status="failed"), *e[5:]], [("edited", 4, 5)]),
    "relinked": (lambda e: [*e[:4], forged(e[4], prev="0" * 64), *e[5:]], [("edited", 4, 5)]),
    "removed": (lambda e: e[:4] + e[6:], [("removed", 4, 5)]),
    "reordered": (lambda e: [*e[:4], e[5], e[4], *e[6:]], [("reordered", 5, 5)]),
    "inserted": (lambda e: [*e[:4], forged(e[4], run_id="x"), *e[4:]], [("inserted", 4, 5)]),
    "forked": (lambda e: e[:6] + fork(e) + e[6:], [("forked", 2, 7)]),
    "foreign": (
        lambda e: [*e[:3], "{\udcff", "[]", *e[3:]],
        [("unreadable", None, n) for n in (4, 5)],
    ),
    "repeated": (lambda e: e[:6] + e[2:6] + e + e, []),
}


@pytest.mark.parametrize("name", TAMPERINGS)
def test_each_tampering_is_named_with_its_place(past, name):
    tamper, expected = TAMPERINGS[name]
    report = verify(past, tamper(past.export))
    assert findings(report) == expected
    assert report["verified"] == (not expected)
    assert report["sealed_records"] >= len(past.export) - 4
    assert {each["chain"] for each in report["findings"]} <= {
        None,
        json.loads(past.export[0])["chain"],
    }


def test_what_follows_the_last_seal_must_be_whole_and_may_not_follow_the_end(past):
    export = past.export
    seq, digest = json.loads(export[-1])["seq"], run("sha256sum", stdin=export[-1]).stdout[:64]
    ghost = forged(export[-4], seq=seq + 1, prev=digest)
    assert findings(verify(past, [*export, ghost])) == [("inserted", seq + 1, len(export) + 1)]
    torn = [*export[:-4], export[-4][:400]]
    assert findings(verify(past, torn)) == [("unreadable", seq - 3, len(torn))]
    assert verify(past, ["\ufeff" + export[0], " ", *[line + "\r" for line in export[1:]]])[
        "verified"
    ]


def test_a_later_rejection_under_the_same_id_hides_no_run_from_the_report(fleet):
    fleet.unit("charge", ["cat"], side_effect=True)
    fleet.create_topics()
    for command in ("checkpoint", "reconcile"):
        assert fleet.cli("audit", command, check=False).returncode == 1
    fleet.start()
    for cents in (1, 2):
        fleet.ask({"unit": "charge", "run_id": "pay", "input": {"cents": cents}})
    [row] = json.loads(fleet.cli("audit", "report").stdout)["units"]
    assert (row["succeeded"], row["rejected"]) == (1, 1)


def test_a_whole_trail_has_no_finding_and_an_empty_one_is_not_verified(past):
    assert verify(past, past.export)["findings"] == past.verify()["findings"] == []
    assert not verify(past, [])["verified"]


def test_a_cut_is_unproven_until_a_checkpoint_proves_it(past, folder):
    checkpoint = folder / "checkpoint.json"
    past.cli("audit", "checkpoint", checkpoint, f"--key={past.key}.pub")
    schema("checkpoint").validate(json.loads(checkpoint.read_text()))
    assert past.cli("audit", "checkpoint", checkpoint, check=False).returncode == 2
    assert past.verify(f"--checkpoint={checkpoint}")["verified"]

    export = past.export
    second = next(n for n, line in enumerate(export) if n > 0 and json.loads(line)["seq"] == 0)
    last = json.loads(export[-3])["seq"]
    for cut, unproven, proven in [
        (export[:-2], ["end_missing"], ("truncated", last + 1, len(export) - 2)),
        (export[2:], ["start_missing"], ("truncated", 0, 1)),
        (export[:second], [], ("chain_missing", 0, None)),
    ]:
        report = verify(past, cut)
        assert report["verified"]
        assert [name for name, *_ in findings(report, "unproven")] == unproven
        assert findings(verify(past, cut, f"--checkpoint={checkpoint}")) == [proven]


def test_on_the_topic_a_forgery_is_named_by_its_offset_and_replay_goes_on(fleet):
    fleet.start().stop()
    records = fleet.read("audit", "%p %s\x1e")
    partition, first = records[0].split(" ", 1)
    fleet.send("junk", forged(first, worker="x"), first, topic="audit", partition=partition)
    assert findings(fleet.verify()) == [("unreadable", None, 4), ("inserted", 0, 5)]
    replay = fleet.cli("audit", "replay", "--event=worker_stopped")
    assert len(lines(replay.stdout)) == 1
    assert f"partition {partition}, offset 4" in replay.stderr


def test_publishes_and_cancellations_are_sealed_by_whoever_made_them(fleet):
    team = Team(fleet)
    team.release("u", "hello")
    fleet.start(team.trust)
    fleet.ask({"unit": "u"})
    team.revoke("u@1", "--reason=leaks", f"--audit-key={fleet.key}")
    fleet.cli("cancel", "r", f"--audit-key={fleet.key}")

    [published], [revoked], [finished] = map(fleet.audit, ["published", "revoked", "finished"])
    assert published["signer"] == revoked["signer"] == finished["signer"] == team.key_id
    assert (published["unit"], revoked["justification"]) == (finished["unit"], "leaks")
    assert fleet.audit("cancel_requested")[0]["run_id"] == "r"
    assert {name for name, *_ in findings(fleet.verify())} == {"unknown_key"}
    report = fleet.verify(f"--key={team.key}.pub")
    assert (report["verified"], report["chains"], report["unproven"]) == (True, 4, 1)


def replayed(fleet, *flags):
    return [each.get("run_id") for each in rows(fleet.cli("audit", "replay", *flags).stdout)]


def test_replay_filters(past):
    assert replayed(past, "--run=lab-1") == ["lab-1"]
    assert replayed(past, "--unit=fail@1", "--tenant=shop") == ["shop-2"]
    assert replayed(past, "--unit=fail@2") == []
    assert sorted(replayed(past, "--status=failed,rejected", "--tenant=lab")) == ["lab-2", "lab-3"]
    assert sorted(replayed(past, f"--unit={HOSTILE}")) == ["lab-3", "shop-3"]
    assert len(replayed(past, "--event=worker_started")) == 2

    times = {each["run_id"]: each["time"] for each in past.audit("finished")}
    since = datetime.fromisoformat(times["shop-1"]).astimezone(timezone(timedelta(hours=5.5)))
    period = (f"--since={since.isoformat()}", f"--until={times['shop-3'].removesuffix('Z')}")
    assert replayed(past, "--event=finished", *period) == ["shop-1", "shop-2"]
    for bad in ("--since=yesterday", "--status=ok", "--until=2000-01-01 --since=2000-01-01"):
        assert past.cli("audit", "replay", *bad.split(), check=False).returncode == 2


def test_cells_stay_text_in_a_spreadsheet_and_on_a_terminal(past):
    text = past.cli("audit", "replay", "--format=csv", "--event=finished").stdout
    table = list(csv.DictReader(io.StringIO(text)))
    assert len(table) == 10
    assert "'007" in [row["run_id"] for row in table]
    assert sum(row["run_id"].startswith("'=HYPERLINK(") for row in table) == 1
    assert not any(cell.startswith("=") for row in table for cell in row.values())
    assert "\x1b" not in text + past.cli("audit", "replay", "--format=table").stdout


def test_replay_seeks_by_time_and_says_what_has_expired(fleet):
    fleet.create_topics()
    fleet.stack.admin("send-at", fleet.topic("audit"), "1000000000000", "1000000060000")
    fleet.start().stop()
    recent = fleet.cli("audit", "replay", "--since=2020-01-01")
    assert (len(lines(recent.stdout)), recent.stderr) == (4, "")
    assert "offset 1" in fleet.cli("audit", "replay", "--since=2001-01-01").stderr

    fleet.stack.admin("delete-before", fleet.topic("audit"), "1")
    for command in ("replay", "report"):
        assert (
            "expired" not in fleet.cli("audit", command, "--since=2020-01-01", check=False).stderr
        )
        for flags in ([], ["--since=2001-01-01"]):
            done = fleet.cli("audit", command, *flags, check=False)
            assert (done.returncode, "has expired" in done.stderr) == (1, True)


def test_follow_prints_records_as_they_come(fleet):
    fleet.start()
    argv = [BIN / "runfleet", "audit", "replay", "--follow", "--event=worker_started,finished"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, env=fleet.env) as follower:
        try:
            assert checked("audit", follower.stdout.readline())["event"] == "worker_started"
            fleet.send({"unit": "nope", "run_id": "r"})
            assert checked("audit", follower.stdout.readline())["run_id"] == "r"
        finally:
            follower.kill()


def test_content_is_kept_only_where_policy_and_manifest_allow_it(fleet):
    secret = "sk_live_0123456789"
    variables = [{"name": "TOKEN", "secret_ref": "token"}]
    fleet.unit("talk", 'echo "$TOKEN" >&2; cat', environment_variables=variables)
    fleet.unit("shy", ["cat"], audit_settings={"capture_inputs": False, "capture_stdout": False})
    fleet.unit("mute", ["cat"], audit_settings={"enabled": False})
    flags, env = ["--allow-secret=talk=token", "--allow=exec"], {"RUNFLEET_SECRET_TOKEN": secret}
    worker = fleet.start(*flags, env=env)
    fleet.ask({"unit": "talk", "run_id": "ungranted", "input": {"a": 1}})
    worker.stop()
    fleet.start("--audit-content", *flags, env=env)
    for unit in ("talk", "shy", "mute"):
        fleet.ask({"unit": unit, "run_id": unit, "input": {"a": secret if unit == "talk" else 1}})
    fleet.ask({"exec": {"argv": ["cat"]}, "run_id": "big", "input": {"a": "\0" * 20_000}})

    kept = {each["run_id"]: each.get("content") for each in fleet.audit("finished")}
    assert kept["ungranted"] is kept["mute"] is None
    assert kept["talk"]["input"] == kept["talk"]["output"] == {"a": "[REDACTED:TOKEN]"}
    assert kept["talk"]["stderr"] == "[REDACTED:TOKEN]\n"
    assert kept["shy"] == {"incomplete": [], "output": {"a": 1}, "stderr": ""}
    assert kept["big"]["incomplete"] == ["input", "stdout"]
    assert kept["big"]["program"] == {"argv": ["cat"]}
    assert 4000 < len(json.dumps(kept["big"]["stdout"])) <= 16384
    assert secret not in "".join(fleet.read("audit"))


def reconcile(fleet, *flags):
    done = fleet.cli("audit", "reconcile", f"--key={fleet.key}.pub", *flags, check=False)
    *found, summary = rows(done.stdout)
    assert done.returncode == (0 if summary["reconciled"] else 1)
    return sorted((each["finding"], each["run_id"]) for each in found), summary


def test_reconcile_lists_what_was_skipped_and_what_was_forged(fleet):
    fleet.unit("echo", ["cat"])
    worker = fleet.start()
    fleet.ask({"unit": "echo", "run_id": "honest"})
    worker.stop()
    fleet.send({"unit": "echo", "run_id": "skipped"}, {"unit": "echo", "run_id": "unread"})
    found, summary = reconcile(fleet)
    assert (found, summary["requests"], summary["results"]) == ([], 1, 1)

    fleet.stack.admin("commit", fleet.topic("requests"), fleet.name, "2")
    [result] = fleet.read("results")
    elsewhere = {**json.loads(result)["source"], "offset": 9}
    fakes = forged(result, output={"paid": True}), forged(result, source=elsewhere, run_id="ghost")
    fleet.send(*fakes, result, "junk", topic="results")
    assert reconcile(fleet)[0] == [
        ("no_verdict", "skipped"),
        ("result_mismatch", "honest"),
        ("result_unaudited", "ghost"),
        ("result_unreadable", None),
    ]


def test_reconcile_knows_which_records_of_a_bound_topic_were_requests(fleet):
    fleet.unit("echo", ["cat"], extras={"mounts": []})
    binding = {"unit": "echo", "start": "latest", "when": {"/paid": True}}
    topics = f"--topics={json.dumps({fleet.topic('orders'): binding})}"
    fleet.cli("topics", "create", topics, "--partitions=1")
    fleet.send({"paid": True}, topic="orders")
    worker = fleet.start(topics)
    fleet.send({"paid": True}, {"paid": False}, {"paid": True}, topic="orders")
    fleet.results(2)
    worker.stop()
    found, summary = reconcile(fleet, topics)
    assert (found, summary["requests"], summary["verdicts"]) == ([], 4, 2)
    assert reconcile(fleet)[1]["unchecked_topics"] == [fleet.topic("orders")]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_counts_runs_and_keeps_text_as_text(past):
    key = f"--key={past.key}.pub"
    summary = json.loads(past.cli("audit", "report", key).stdout)
    assert [(row["unit"], row["runs"]) for row in summary["units"]] == [
        ("echo", 6),
        (HOSTILE, 2),
        ("fail", 2),
    ]
    assert sum(step["runs"] for step in summary["timeline"]["steps"]) == summary["runs"] == 10
    assert (
        json.loads(past.cli("audit", "report", "--tenant=lab", "--status=failed").stdout)["runs"]
        == 1
    )

    page = Page(
        past.cli("audit", "report", "--html", key, f"--run={HOSTILE}", "--run=lab-3").stdout
    )
    assert any(text.startswith("Verified") for text in page.texts)
    assert sum("<script>alert(1)</script>" in text for text in page.texts) == 2
    assert "script" not in [tag for tag, _ in page.tags]
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)
    bars = {attributes["class"] for tag, attributes in page.tags if tag == "rect"}
    assert bars == {"succeeded", "rejected"}
    assert "NOT verified" in past.cli("audit", "report", "--html").stdout


def test_a_report_on_a_tampered_export_says_so_and_counts_only_evidence(past):
    export = "\n".join(TAMPERINGS["edited"][0](past.export))
    flags = ("--file=-", f"--key={past.key}.pub")
    done = runfleet("audit", "report", *flags, stdin=export, check=False)
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["verdict"], summary["runs"]) == (
        1,
        "NOT verified: 1 fault.",
        9,
    )


def test_a_chain_that_was_abandoned_verifies_for_both_verifiers(fleet):
    worker = fleet.start()
    until(lambda: fleet.audit("seal"), "the first seal")
    fleet.stack.admin("set", fleet.topic("audit"), "max.message.bytes", "100")
    fleet.send("junk")
    worker.await_log("did not acknowledge audit")
    fleet.stack.admin("set", fleet.topic("audit"), "max.message.bytes", "1000000")
    fleet.results(1)
    worker.stop()
    report = verify(fleet, lines(fleet.cli("audit", "replay").stdout))
    assert (report["verified"], report["chains"], report["findings"]) == (True, 2, [])
