"""Seeded histories of the receipts' and workspaces' scripts on the real Redis, with workers that
die, stall, repeat themselves and lose answers, and an operator."""

import contextlib
import random

import pytest
from harness import ROOT
from stores import HOUR, Redis

CONTINUITY = "#!lua\n" + (ROOT / "shared/store/receipt/continuity.lua").read_text()
WORKER = CONTINUITY + (ROOT / "worker/redis/receipt.lua").read_text()
BOOKMARK = CONTINUITY + (ROOT / "shared/store/receipt/bookmark.lua").read_text()
RESTORE = (ROOT / "shared/store/receipt/restore.lua").read_text()
OPERATOR = (ROOT / "producer/client/receipt/receipt_client.lua").read_text()
HEADS = (ROOT / "shared/store/workspace.lua").read_text()
JOURNAL = (ROOT / "worker/redis/journal.lua").read_text()


def call_of(key, action, owner, payload="", commit=("", ""), attempt=0, request_hash="hash"):
    workspace, head = commit
    words = (action, request_hash, owner, f"run-{owner}", HOUR, attempt, payload, head)
    return (key, workspace or key), words


def send(redis, script, *calls, epoch="e", starts_seen=0):
    keys = ["script-test:epoch", "script-test:evicted", "script-test:bookmark"]
    keys += [key for each in calls for key in each[0]]
    words = [epoch, 0, HOUR, starts_seen, *(word for each in calls for word in each[1])]
    *items, _ = redis("EVALSHA", script, len(keys), *keys, *words)
    assert len(items) == 3 * len(calls)
    return [items[at : at + 3] for at in range(0, len(items), 3)]


def bookmark(redis, *words):
    return redis("EVAL", BOOKMARK, 2, "script-test:epoch", "script-test:bookmark", *words)


class History:
    """A worker's step is claim, start, run, or the settlement that its run has led to."""

    def __init__(self, redis, seed):
        self.redis = redis
        self.chance = random.Random(seed)
        self.key = f"script-test:{seed}"
        self.script = redis("SCRIPT", "LOAD", WORKER)
        self.steps, self.attempts = {}, {}
        self.sent = []
        self.effects, self.permits = 0, 0
        self.stored = None

    def call(self, action, owner):
        self.sent.append((action, owner))
        attempt = self.attempts.get(owner, 0) if action in ("renew", "complete", "forsake") else 0
        call = call_of(self.key, action, owner, f"of-{owner}", attempt=attempt)
        [reply] = send(self.redis, self.script, call)
        assert reply[0] != "failed", reply
        return reply

    def advance(self, owner):
        step = self.steps[owner]
        if step == "run":
            self.effects += 1
            self.steps[owner] = self.chance.choice(["renew", "complete", "forsake", "forsake"])
            return
        answer, starts, _ = self.call(step, owner)
        if self.chance.random() < 0.2:
            return  # The answer is lost, so it asks again.
        if answer == "yours" and step in ("claim", "start"):
            self.attempts[owner] = starts
            follows = "start" if step == "claim" else "run"
            self.steps[owner] = follows if self.chance.random() < 0.7 else "release"
        elif step == "renew":
            self.steps[owner] = "complete"
        elif answer != "busy":
            del self.steps[owner]

    def permit(self):
        state, seen, lease = self.redis("HMGET", self.key, "state", "updated_at", "lease_until")
        if state in ("ambiguous", "completed") or (state == "started" and lease == "0"):
            assert self.redis("EVAL", OPERATOR, 1, self.key, "resolve", seen, "") == "1"
            self.permits += 1
            self.stored = None

    def move(self, number):
        roll = self.chance.random()
        if roll < 0.15 or not self.steps:
            self.steps[f"w{number}"] = "claim"
        elif roll < 0.25 and self.redis("EXISTS", self.key) == "1":
            self.redis("HSET", self.key, "lease_until", 0)
        elif roll < 0.28:
            del self.steps[self.chance.choice(list(self.steps))]
        elif roll < 0.32:
            self.permit()
        elif roll < 0.40 and self.sent:
            self.call(*self.chance.choice(self.sent))  # From a connection that was given up.
        else:
            self.advance(self.chance.choice(list(self.steps)))

    def check(self):
        assert self.effects <= 1 + self.permits, self.sent
        state, result = self.redis("HMGET", self.key, "state", "result")
        assert self.stored in (None, result), self.sent
        self.stored = result if state == "completed" else None


class SharedWorkspace:
    """Each run reads the head, and commits that listing with its own name added. So a commit that
    was lost, repeated or made on an old state shows in the listing."""

    def __init__(self, redis, seed):
        self.redis = redis
        self.chance = random.Random(seed)
        self.key = f"script-test:workspace:{seed}"
        self.scripts = [redis("SCRIPT", "LOAD", script) for script in (WORKER, HEADS)]
        self.commits = {}
        self.saved = []
        self.expected = []
        self.refusals = 0

    def head(self, action, owner=""):
        keys = (self.key, "script-test:workspaces")
        return self.redis("EVALSHA", self.scripts[1], 2, *keys, action, "t", "w", HOUR, owner, HOUR)

    def receipt(self, action, owner, commit=""):
        call = call_of(f"{self.key}:{owner}", action, owner, "result", (self.key, commit))
        [(answer, _, cause)] = send(self.redis, self.scripts[0], call)
        assert answer != "failed", cause
        return answer

    def begin(self, owner):
        answer, fields, *_ = self.head("acquire", owner)
        if answer != "busy":
            assert self.receipt("claim", owner) == self.receipt("start", owner) == "yours"
            self.commits[owner] = f"{owner} {int(fields[3]) + 1} 1 1 {fields[4] or ''}{owner}"

    def complete(self, owner):
        is_saved = self.receipt("complete", owner, self.commits[owner]) == "yours"
        assert is_saved == (self.redis("HGET", f"{self.key}:{owner}", "state") == "completed")
        self.refusals += not is_saved
        if is_saved and owner not in self.saved:
            self.saved.append(owner)
            self.expected.append(owner)

    def move(self, number):
        roll = self.chance.random()
        recent = list(self.commits)[-3:]
        if roll < 0.3 or not recent:
            self.begin(f"{number:02x}")
        elif roll < 0.45 and self.redis("EXISTS", self.key) == "1":
            self.redis("HSET", self.key, "lease_until", 0)
        elif roll < 0.48:
            self.head("delete")
            self.expected = []
        elif roll < 0.6:
            self.head(self.chance.choice(["renew", "release"]), self.chance.choice(recent))
        else:
            self.complete(self.chance.choice(recent))

    def check(self):
        revision, listing = self.redis("HMGET", self.key, "revision", "listing")
        assert (int(revision or 0), listing or "") == (len(self.expected), "".join(self.expected))


@pytest.fixture
def redis(stack):
    with contextlib.closing(Redis(stack.env["RUNFLEET_REDIS_URL"])) as client:
        client("CONFIG", "SET", "appendfsync", "no")
        client("DEL", "script-test:bookmark")
        bookmark(client, "begin", "e", "[0]")
        yield client
        client("CONFIG", "SET", "appendfsync", "always")


def test_no_history_starts_more_than_was_permitted_or_changes_a_stored_result(redis):
    busiest = 0
    for seed in range(150):
        history = History(redis, seed)
        for number in range(80):
            history.move(number)
            history.check()
        busiest = max(busiest, history.effects)
    assert busiest >= 3


def test_a_workspace_moves_only_with_a_receipt_and_from_its_present_state(redis):
    histories = [SharedWorkspace(redis, seed) for seed in range(40)]
    for history in histories:
        for number in range(60):
            history.move(number)
            history.check()
    assert max(len(history.expected) for history in histories) >= 5
    assert sum(history.refusals for history in histories) >= 40


def test_calls_that_are_sent_together_are_answered_as_if_one_by_one(redis):
    script, answers = redis("SCRIPT", "LOAD", WORKER), set()
    actions = ["claim", "start"] * 2 + ["peek", "reclaim", "renew"]
    actions += ["complete", "defer", "release", "forsake"]
    for seed in range(60):
        chance = random.Random(seed)
        moves = [(chance.randrange(3), *map(chance.choice, (actions, "ab"))) for _ in range(32)]
        alone, together = (
            [
                call_of(f"script-test:{way}:{seed}:{key}", action, owner, f"result-{number}")
                for number, (key, action, owner) in enumerate(moves)
            ]
            for way in ("alone", "together")
        )
        replies = send(redis, script, *together)
        assert replies == [send(redis, script, call)[0] for call in alone], moves
        answers |= {answer for answer, _, _ in replies}
    assert answers >= {"yours", "not_yours", "busy", "absent", "retrying", "completed"}
    assert "failed" not in answers


REBUILT = {
    "state": "ambiguous",
    "owner": "rebuilt",
    "run_id": "run-a",
    "starts": 2,
    "request_hash": "hash",
}
DEFERRED = {
    "state": "retrying",
    "owner": "earlier",
    "run_id": "run-a",
    "starts": 2,
    "request_hash": "hash",
}


@pytest.mark.parametrize(
    ("found", "action", "state", "starts"),
    [
        ({}, "renew", "started", "1"),
        ({}, "complete", "completed", "1"),
        ({}, "forsake", "ambiguous", "1"),
        ({}, "start", None, None),
        (REBUILT, "renew", "started", "2"),
        (REBUILT, "complete", "completed", "2"),
        (REBUILT, "start", None, None),
        (REBUILT | {"run_id": "run-b"}, "complete", None, None),
        (REBUILT | {"state": "completed"}, "complete", None, None),
        (REBUILT | {"owner": "b"}, "complete", None, None),
        (DEFERRED, "complete", "completed", "2"),
        (DEFERRED, "renew", None, None),
        (DEFERRED | {"request_hash": "corrected"}, "complete", None, None),
        (REBUILT | {"request_hash": "corrected"}, "complete", None, None),
        (DEFERRED | {"run_id": "run-b"}, "complete", None, None),
    ],
)
def test_a_receipt_is_taken_over_whole_or_not_at_all(redis, found, action, state, starts):
    key, fields = "script-test:taken", ["version", "state", "owner", "run_id", "request_hash"]
    redis("DEL", key)
    for field, value in found.items():
        redis("HSET", key, field, value)
    before = redis("HGETALL", key)
    [(answer, _, _)] = send(redis, redis("SCRIPT", "LOAD", WORKER), call_of(key, action, "a"))
    if state is None:
        assert (answer, redis("HGETALL", key)) == ("not_yours", before)
    else:
        assert answer == "yours"
        assert redis("HMGET", key, *fields, "starts") == ["1", state, "a", "run-a", "hash", starts]
        assert int(redis("PTTL", key)) > HOUR


FAILURE = '{"run_id":"a","status":"failed","labels":{"status":"succeeded"}}'
FAILED = {"state": "completed", "starts": 2, "result": FAILURE, "request_hash": "hash"}
PERMITTED = {"state": "permitted", "starts": 2, "allowed": 3, "request_hash": "wrong"}


@pytest.mark.parametrize(
    ("found", "reopens", "answer"),
    [
        (FAILED, 2, "yours"),
        (FAILED, 1, "completed"),
        (FAILED, 3, "completed"),
        (FAILED, 0, "completed"),
        (FAILED | {"result": '{"status":"succeeded"}'}, 2, "completed"),
        (FAILED | {"result": "damaged"}, 2, "completed"),
        (FAILED | {"request_hash": "other"}, 2, "conflict"),
        (FAILED | {"state": "ambiguous"}, 2, "yours"),
        (FAILED | {"state": "ambiguous"}, 1, "ambiguous"),
        (FAILED | {"state": "started", "lease_until": 2**50}, 2, "busy"),
        ({}, 2, "yours"),
        (PERMITTED | {"permit_after": 2}, 0, "yours"),
        (PERMITTED | {"permit_after": 1}, 0, "conflict"),
        (PERMITTED, 0, "conflict"),
    ],
)
def test_a_rerun_or_a_correction_gets_one_start(redis, found, reopens, answer):
    key, script = "script-test:reopened", redis("SCRIPT", "LOAD", WORKER)
    redis("DEL", key)
    for field, value in found.items():
        redis("HSET", key, field, value)

    def call(action, owner, **options):
        return send(redis, script, call_of(key, action, owner, FAILURE, **options))[0][:2]

    assert call("claim", "a", attempt=reopens) == [answer, "2"]
    if answer != "yours":
        return
    assert call("claim", "b", attempt=reopens)[0] == "busy"
    assert call("release", "a")[0] == call("claim", "b", attempt=reopens)[0] == "yours"
    assert call("start", "b") == call("complete", "b", attempt=3) == ["yours", "3"]
    assert call("claim", "c", attempt=reopens)[0] == "completed"
    assert call("claim", "c", request_hash="wrong")[0] == "conflict"


def test_another_request_is_a_conflict_only_once_the_first_cannot_be_taken_back(redis):
    script = redis("SCRIPT", "LOAD", WORKER)
    key = "script-test:rivals"

    def call(action, owner):
        return send(redis, script, call_of(key, action, owner, request_hash=f"of-{owner}"))[0][0]

    assert (call("claim", "a"), call("claim", "b")) == ("yours", "busy")
    redis("HSET", key, "lease_until", 0)
    assert (call("claim", "b"), call("start", "a")) == ("yours", "not_yours")
    assert (call("start", "b"), call("claim", "a")) == ("yours", "busy")
    redis("HSET", key, "lease_until", 0)
    assert call("claim", "a") == "conflict"
    assert (call("complete", "b"), call("claim", "a")) == ("yours", "conflict")


def test_another_epoch_stops_claims_and_starts_but_no_completion_among_them(redis):
    script = redis("SCRIPT", "LOAD", WORKER)
    actions = ["claim", "complete", "start", "peek"]
    calls = [call_of(f"script-test:epochs:{action}", action, "a") for action in actions]
    answers = [answer for answer, _, _ in send(redis, script, *calls, epoch="other")]
    assert answers == ["untrusted", "yours", "untrusted", "untrusted"]


def test_a_damaged_receipt_fails_no_other_call_and_tells_its_cause(redis):
    script = redis("SCRIPT", "LOAD", WORKER)
    redis("SET", "script-test:damage:1", "no hash")
    calls = [call_of(f"script-test:damage:{number}", "claim", "a") for number in range(3)]
    replies = send(redis, script, *calls)
    assert [answer for answer, _, _ in replies] == ["yours", "failed", "yours"]
    assert replies[1][2].startswith("script-test:damage:1: WRONGTYPE")


def ask(redis, name, action, owner, **options):
    call = call_of(f"script-test:{name}", action, owner, attempt=options.pop("attempt", 0))
    [reply] = send(redis, redis("SCRIPT", "LOAD", WORKER), call, **options)
    return reply


def test_a_claim_cannot_start_once_the_bookmark_may_have_passed_its_record(redis):
    for name in ("prompt", "late", "marked"):
        ask(redis, name, "claim", "a")
    bookmark(redis, "move", "e", 0, 0, "[10]")
    assert redis("HGET", "script-test:bookmark", "offsets") == "[0]"
    assert [ask(redis, name, "start", "a")[0] for name in ("prompt", "marked")] == ["yours"] * 2

    bookmark(redis, "move", "e", 0, 0, "[20]")
    assert redis("HGET", "script-test:bookmark", "offsets") == "[10]"
    ask(redis, "late", "claim", "a")  # A repeat does not make the claim any younger.
    assert ask(redis, "late", "start", "a")[0] == "not_yours"
    assert ask(redis, "marked", "start", "a")[:2] == ["yours", "1"]


def test_a_lower_count_of_starts_stops_every_worker_and_the_bookmark(redis):
    ask(redis, "counted", "claim", "a")
    ask(redis, "counted", "start", "a")
    assert ask(redis, "next", "peek", "a", starts_seen=1)[0] == "absent"
    assert ask(redis, "next", "peek", "a", starts_seen=2)[0] == "untrusted"
    assert ask(redis, "next", "peek", "b")[0] == "untrusted"
    bookmark(redis, "move", "e", 0, 0, "[10]")
    assert redis("HGET", "script-test:bookmark", "next_offsets") == "[0]"


def test_a_claim_names_the_claims_that_have_lapsed_before_it(redis):
    named = []
    for owner in "abc":
        named.append(ask(redis, "lapsed", "claim", owner)[2].split())
        redis("HSET", "script-test:lapsed", "lease_until", 0)
    assert named == [[], ["a"], ["b", "a"]]


@pytest.mark.parametrize("earlier", ["claim", "complete"])
def test_a_run_puts_its_own_start_back_into_a_receipt_from_before_it(redis, earlier):
    name = f"behind:{earlier}"
    ask(redis, name, earlier, "old")
    assert ask(redis, name, "complete", "a", attempt=2)[:2] == ["yours", "2"]
    assert redis("HMGET", f"script-test:{name}", "state", "owner") == ["completed", "a"]


def restore(redis, name, state, owner="rebuilt", result="", digest=""):
    """What the mender "m" has learned from the trail of a first start, by the run of "a"."""
    keys = ("script-test:bookmark", f"script-test:{name}")
    words = (state, 1, owner, "run-a", "hash", "of the trail", result, digest, 0, 1, 2**45, HOUR)
    return redis("EVAL", RESTORE, 2, *keys, "m", "receipt", *words)


def resolve(redis, name, result):
    key = f"script-test:{name}"
    assert (
        redis("EVAL", OPERATOR, 1, key, "resolve", redis("HGET", key, "updated_at"), result) == "1"
    )


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_mend_restores_no_claim_that_was_released_while_it_read_the_trail(redis, is_lost):
    name = f"released:{is_lost}"
    if not is_lost:
        ask(redis, name, "claim", "a")
    bookmark(redis, "lock", "m", HOUR, "e", 0)
    ask(redis, name, "release", "a")
    assert restore(redis, name, "started", "a") == "kept"
    bookmark(redis, "finish", "m", "e", "[0]", 0)
    assert ask(redis, name, "claim", "b")[0] == "yours"
    assert redis("HEXISTS", "script-test:bookmark", "released") == "0"


def test_a_mend_keeps_what_only_the_claim_knew(redis):
    send(redis, redis("SCRIPT", "LOAD", WORKER), call_of("script-test:about", "claim", "a", "key"))
    bookmark(redis, "lock", "m", HOUR, "e", 0)
    assert restore(redis, "about", "started", "a") == "written"
    assert redis("HGET", "script-test:about", "about") == "key"


@pytest.mark.parametrize(("outcome", "state"), [("", "permitted"), ("operator's", "completed")])
def test_a_mend_does_not_put_back_a_failure_that_an_operator_has_resolved(redis, outcome, state):
    name = f"resolved:{state}"
    bookmark(redis, "lock", "m", HOUR, "e", 0)
    assert restore(redis, name, "completed", result="failure", digest="d") == "written"
    resolve(redis, name, outcome)
    assert restore(redis, name, "completed", result="failure", digest="d") == "kept"
    keys = ("script-test:bookmark", f"script-test:{name}")
    assert redis("EVAL", RESTORE, 2, *keys, "m", "result", "d", "the very failure") == "kept"
    assert redis("HGET", keys[1], "state") == state


def test_the_last_owner_of_a_partition_writes_its_position_even_if_redis_missed_its_take(redis):
    keys = ("script-test:handover", "script-test:positions")

    def write(worker, taken_ms):
        redis("EVAL", JOURNAL, 2, *keys, "position", HOUR, f"of {worker}", worker, 0, taken_ms)
        return redis("HGET", keys[1], 0)

    redis("EVAL", JOURNAL, 2, *keys, "take", HOUR, 0, "first", 0, 1000)
    assert write("first", 1000) == "of first"
    assert write("second", 2000) == "of second"
    assert write("first", 1000) == "of second"
