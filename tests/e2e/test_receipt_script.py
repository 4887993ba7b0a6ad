"""Seeded histories of the receipt scripts on the real Redis, with workers that die, stall, repeat
themselves and lose answers, and an operator."""

import random
import socket

import pytest
from harness import ROOT

WORKER = (ROOT / "worker/receipt/receipt.lua").read_text()
OPERATOR = (ROOT / "producer/receipt/desk.lua").read_text()
HOUR = 3_600_000


class Redis:
    def __init__(self, connection):
        self.stream = connection.makefile("rwb")

    def __call__(self, *words):
        parts = [str(word).encode() for word in words]
        self.stream.write(b"*%d\r\n" % len(parts))
        self.stream.writelines(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)
        self.stream.flush()
        return self.read()

    def read(self):
        line = self.stream.readline().decode()
        kind, text = line[0], line[1:-2]
        assert kind != "-", text
        if kind == "*":
            return [self.read() for _ in range(int(text))]
        if kind == "$":
            return None if text == "-1" else self.stream.read(int(text) + 2)[:-2].decode()
        return text


class History:
    """A worker's step is claim, start, run, or the settlement that its run has led to."""

    def __init__(self, redis, seed):
        self.redis = redis
        self.chance = random.Random(seed)
        self.key = f"script-test:{seed}"
        self.script = redis("SCRIPT", "LOAD", WORKER)
        self.steps = {}
        self.sent = []
        self.effects, self.permits = 0, 0
        self.stored = None

    def call(self, action, owner):
        self.sent.append((action, owner))
        arguments = (action, "hash", owner, f"run-{owner}", HOUR, HOUR, f"of-{owner}", "e", 0)
        return self.redis("EVALSHA", self.script, 2, self.key, "script-test:epoch", *arguments)

    def advance(self, owner):
        step = self.steps[owner]
        if step == "run":
            self.effects += 1
            self.steps[owner] = self.chance.choice(["renew", "complete", "forsake", "forsake"])
            return
        answer, *_ = self.call(step, owner)
        if self.chance.random() < 0.2:
            return  # The answer is lost, so it asks again.
        if answer == "yours" and step in ("claim", "start"):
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


@pytest.fixture
def redis(stack):
    port = int(stack.env["RUNFLEET_REDIS_URL"].rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port)) as connection:
        client = Redis(connection)
        client("CONFIG", "SET", "appendfsync", "no")
        client("SET", "script-test:epoch", "e")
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
