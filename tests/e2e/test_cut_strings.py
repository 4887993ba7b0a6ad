"""A string that was cut inside an emoji ends in a lone surrogate. It is data like any other."""

import hashlib
import json

from harness import once, rows, verdict, write_unit

CUT, OTHER = "hi \ud83d", "hi \ud83e"
POST = {"title": CUT, "\udc00": ["😀", OTHER]}
NATIVE = {"onboarding_mode": "native", "callable_ref": "m:run", "run_config": {"command": []}}


def digest(value):
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def test_it_reaches_a_unit_and_comes_back_in_each_mode_but_as_an_argument(folder):
    write_unit(folder, "native", ["m"], {"m.py": "def run(post): return post"}, **NATIVE)
    write_unit(folder, "stdin", ["cat"])
    write_unit(folder, "file", 'cat "$ZEROTH_INPUT_FILE"', input_mode="input_file_json")
    script = (
        """printf '{"title": %s, "\\\\udc00": %s}' "$ZEROTH_INPUT_TITLE" "$ZEROTH_INPUT_VALUE" """
    )
    write_unit(folder, "variables", script, input_mode="env_vars")
    write_unit(folder, "arguments", ["true"], input_mode="cli_args")
    # With one slot, the first native run starts cold and the second warm.
    units = ["native", "native", "stdin", "file", "variables", "arguments"]
    requests = [{"unit": unit, "run_id": str(n), "input": POST} for n, unit in enumerate(units)]
    results = once(*requests, flags=[f"--units={folder}", "--slots=1"])
    *echoes, refused = sorted(results, key=lambda result: result["run_id"])
    assert [result["output"] for result in echoes] == [POST] * 5
    assert verdict(refused) == ("rejected", "input_invalid")
    assert "use the input mode json_stdin" in refused["message"]


def test_it_passes_through_two_bound_topics_the_receipts_and_the_trail(fleet):
    throttle = {"throttle": {"limit": 100, "seconds": 1, "key_from": "/title"}}
    fleet.unit("publish", "echo x >>/shared/starts; cat", side_effect=True, extras=throttle)
    fleet.unit("index", ["true"], input_mode="cli_args")
    common = {"start": "earliest", "mounts": [f"{fleet.shared}:rw"], "audit_content": True}
    topics = {
        fleet.topic("posts"): {
            "unit": "publish",
            "idempotency_key_from": "/title",
            "labels_from": {"title": "/title"},
            "results_topic": fleet.topic("published"),
            **common,
        },
        fleet.topic("published"): {"unit": "index", "input_from": "/output", **common},
    }
    path = fleet.folder / "fleet.yaml"
    path.write_text(json.dumps({"topics": topics}))
    config = f"--config={path}"
    fleet.cli("topics", "create", "--partitions=1", config)
    posts = [POST, {"title": OTHER}, {"title": "hi \ufffd"}, {"title": "hi \\ud83d"}, POST]
    fleet.send(*[("key", post) for post in posts], topic="posts")
    fleet.send('{"\\ud83d": 1, "\\ud83d": 2}')  # Its dead letter quotes the repeated key.
    fleet.start(config)

    results = sorted(fleet.results(5, "published"), key=lambda each: each["source"]["offset"])
    assert [each["output"] for each in results] == posts
    assert [each["labels"] for each in results] == [{"title": post["title"]} for post in posts]
    assert [each["receipt"]["replayed"] for each in results] == [False] * 4 + [True]
    assert len(fleet.starts()) == 4
    assert [each["reason"] for each in fleet.results(6)].count("input_invalid") == 3
    fleet.stop_workers()

    first = results[0]["run_id"]
    [finished] = [each for each in fleet.audit("finished") if each["run_id"] == first]
    assert finished["content"]["input"] == finished["content"]["output"] == POST
    assert finished["input_digest"] == finished["output_digest"] == digest(POST)
    assert fleet.verify()["verified"]
    key, posts_topic = f"--key={fleet.key}.pub", f"--topic={fleet.topic('posts')}"
    fleet.cli("audit", "reconcile", key, config)
    fleet.cli("audit", "report", key, "--html", fleet.folder / "report.html")
    (fleet.folder / "report.html").read_text(encoding="utf-8")

    # The harness reads bytes that are not UTF-8 as surrogates, which encode() refuses.
    shown = [
        fleet.cli("status", first, config, posts_topic).stdout,
        fleet.cli("receipt", "show", finished["operation_key"]).stdout,
        *[fleet.cli("audit", "replay", f"--format={each}").stdout for each in ("jsonl", "csv")],
        "".join(fleet.read("dead", "%h\x1e")),
    ]
    for text in shown:
        assert b"\\ud" in text.encode(), text
    assert rows(shown[0])[0]["result"]["output"] == POST
