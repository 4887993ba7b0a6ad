"""Breaks workers, Kafka and Redis under load, and checks the guarantees. `make chaos` runs this."""

import argparse
import contextlib
import ctypes
import functools
import itertools
import json
import os
import random
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from chaos_load import Load, Verdict
from harness import BIN, BROKERS, IS_ROOT, Fleet, Stack, lines, until
from plain_redis import PlainRedis

WORKERS = 3
PARTITIONS = 12
LEASE_SECONDS = 2
FLAGS = (f"--lease-seconds={LEASE_SECONDS}", "--slots=8", "--drain-seconds=20")
FAILOVER_SECONDS = 12  # By then the controller has given a dead broker's partitions to others.
SYS_PIDFD_GETFD = 438
# A worker also has in hand what it has just completed: only Redis knows of that so far.
HELD_BY = """
local held, recently = {}, redis.call('TIME')[1] * 1000 - 2000
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. ':receipt:*')) do
    local state, about, time = unpack(redis.call('HMGET', key, 'state', 'about', 'updated_at'))
    local is_fresh = state == 'completed' and tonumber(time) > recently
    if (state == 'claimed' or state == 'started' or is_fresh) and about
        and cjson.decode(about).worker == ARGV[2] then
        held[#held + 1] = string.sub(key, -64)
    end
end
return held
"""


def hang_up_on_clients(pid, port):
    """Shuts down what a server of ours has accepted on its port, and gives how many that were."""
    libc, count = ctypes.CDLL(None), 0
    process = os.pidfd_open(pid)
    for name in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            if not os.readlink(f"/proc/{pid}/fd/{name}").startswith("socket:"):
                continue
            if (copy := libc.syscall(SYS_PIDFD_GETFD, process, int(name), 0)) < 0:
                continue
            with socket.socket(fileno=copy) as connection:
                if connection.getpeername() and connection.getsockname()[1] == port:
                    connection.shutdown(socket.SHUT_RDWR)
                    count += 1
    os.close(process)
    return count


class Storm:
    def __init__(self, fleet, redis, seed):
        fleet.partitions = PARTITIONS
        fleet.env["RUNFLEET_REDIS_URL"] = redis.url
        redis.add_replica()
        self.fleet = fleet
        self.redis = redis
        self.brokers = BROKERS[: len(fleet.env["RUNFLEET_BROKERS"].split(","))]
        self.chance = random.Random(seed)
        self.load = Load(fleet, self.chance)
        self.injected = Counter()
        self.in_flight = set()
        self.catches = itertools.count()
        self.serving = [fleet.start(*FLAGS) for _ in range(WORKERS)]

    def note_in_flight(self, worker):
        found = self.redis("EVAL", HELD_BY, "0", self.fleet.name, worker.name)
        self.in_flight |= set(lines(found))

    def add(self):
        worker = self.fleet.start(*FLAGS, wait=False)
        worker.await_log("serves")
        self.serving.append(worker)

    def remove(self):
        return self.serving.pop(self.chance.randrange(len(self.serving)))

    def catch_in_the_act(self):
        """Gives the worker on which a slow charge has just had its effect."""
        request = self.load.send_charge(3, next(self.catches))
        op = request["input"]["op"]
        until(lambda: op in self.load.effects(), "the slow charge's effect", seconds=180)
        named = (f"--unit={request['unit']}", f"--idempotency-key=op{op}")
        name = json.loads(self.fleet.cli("receipt", "show", *named).stdout)["worker"]
        return next(worker for worker in self.serving if worker.name == name)

    def kill_worker(self):
        victim = self.catch_in_the_act()
        self.serving.remove(victim)
        victim.kill()
        self.note_in_flight(victim)
        self.add()

    def freeze_worker(self):
        victim = self.catch_in_the_act()
        victim.process.send_signal(signal.SIGSTOP)
        self.note_in_flight(victim)
        time.sleep(LEASE_SECONDS + 2.5)  # Past its session too, so that another takes over.
        victim.process.send_signal(signal.SIGCONT)

    def scale(self):
        self.add()
        self.remove().stop()

    def restart_broker(self):
        broker = self.chance.choice(self.brokers)
        self.fleet.stack.control("stop", broker)
        self.fleet.stack.control("start", broker)

    def kill_broker(self):
        """Each in its turn."""
        with self.fleet.stack.without(self.brokers[self.injected["kill_broker"] % len(BROKERS)]):
            time.sleep(FAILOVER_SECONDS)
            self.load.send(50)

    def kill_redis(self):
        """It comes back with its last snapshot, however old, or with nothing."""
        self.redis.primary.kill()
        time.sleep(self.chance.uniform(0.2, LEASE_SECONDS + 1))
        self.redis.primary.start()

    def lose_receipts(self, loss):
        """Then asks again for what Redis has forgotten, and the load goes on all the while."""
        with loss:
            charges = self.load.send_and_await_charges(10)
            self.load.send(50)
        self.load.send_again(charges)

    def roll_redis_back(self):
        self.lose_receipts(self.redis.restoring())

    def fail_redis_over(self):
        self.lose_receipts(self.redis.failing_over())
        self.redis.add_replica()

    def send_in_transactions(self):
        self.load.abandon_transaction()
        self.load.send(50, in_transaction=True)

    def cut_connections(self):
        stack = self.fleet.stack
        addresses = stack.env["RUNFLEET_BROKERS"].split(",")
        for broker, address in zip(self.brokers, addresses, strict=True):
            port = int(address.rpartition(":")[2])
            self.injected["connections to Kafka"] += hang_up_on_clients(stack.pid(broker), port)
        self.injected["connections to Redis"] += int(self.redis("CLIENT", "KILL", "TYPE", "normal"))

    def supervise(self):
        """A worker ends if its Kafka client fails for good, and whoever runs it starts another."""
        for worker in [each for each in self.serving if each.process.poll() is not None]:
            assert "failed for good" in worker.log(), worker.log()
            self.serving.remove(worker)
            self.note_in_flight(worker)
            self.injected["workers that ended by themselves"] += 1
            self.add()

    def settle(self):
        def is_over():
            self.supervise()
            time.sleep(0.5)
            return self.load.is_answered()

        with contextlib.suppress(AssertionError):  # The verdict names what is missing.
            until(is_over, "every result", seconds=180)
            until(lambda: self.load.lag() == 0, "the last commit")
        for worker in self.serving:
            worker.process.terminate()
        for worker in self.serving:
            assert worker.process.wait(60) == 0, worker.log()
        return Verdict(self.load)

    def rage(self, requests, faults):
        for fault in faults:
            self.load.send(requests // len(faults))
            time.sleep(self.chance.uniform(0.05, 0.6))
            fault(self)
            self.injected[fault.__name__] += 1
            self.supervise()
        # With transactions, the partitions end in markers.
        rest = max(1, requests - len(self.load.requests))
        self.load.send(rest, in_transaction=Storm.send_in_transactions in faults)
        verdict = self.settle()
        verdict.check_ambiguity(self.in_flight)
        if Storm.kill_worker in faults and not verdict.left_ambiguous:
            verdict.faults.append("no kill left a run ambiguous")
        if Storm.cut_connections in faults and IS_ROOT and 0 in self.injected.values():
            verdict.faults.append("no connection was cut")
        return verdict

    def tempt(self, requests, faults):
        """Only charges and their duplicates: without receipts, nothing would count an attempt."""
        self.load.mix = {"charge": 3, "again": 1}
        return self.rage(requests, faults)

    def roll(self, requests, restarts):
        """Each successor starts as its predecessor is told to go, so that rebalances overlap."""
        for _ in range(restarts):
            self.load.send(requests // restarts)
            time.sleep(self.chance.uniform(0.05, 0.6))
            leaving = self.serving.pop(0)
            leaving.process.terminate()
            self.add()
            assert leaving.process.wait(60) == 0, leaving.log()
            self.injected["SIGTERM"] += 1
        verdict = self.settle()
        verdict.check_nothing_repeated()
        return verdict


FAULTS = [
    Storm.kill_worker,
    Storm.freeze_worker,
    Storm.scale,
    Storm.kill_redis,
    Storm.cut_connections,
    Storm.restart_broker,
    Storm.roll_redis_back,
    Storm.fail_redis_over,
    Storm.send_in_transactions,
]


def plan(seed, rounds, brokers_killed=0):
    """Every fault, `rounds` times, and twice that many kills of workers."""
    faults = [*FAULTS, Storm.kill_worker] * rounds + [Storm.kill_broker] * brokers_killed
    random.Random(seed).shuffle(faults)
    return faults


# What to replace in the worker's script, and the faults that then have to give a double effect.
SABOTAGES = {
    "the receipt check": (b"key = KEYS[2 * i + 2]", b"key = ARGV[8 * i - 1]", []),
    "the check for a lost run": (b"starts >= allowed", b"starts >= 9999999", [Storm.kill_worker]),
    "noticing a loss": (
        b"if version ~= '1' or not server or",
        b"do return true end if not true and",
        [Storm.fail_redis_over],
    ),
    "restoring receipts": (
        b"if knows_as_much() then",
        b"if knows_as_much   then",
        [Storm.roll_redis_back],
    ),
}


def sabotage(fleet, name):
    """Gives the fleet a copy of the worker without that check."""
    old, new, _ = SABOTAGES[name]
    program = (BIN / "runfleet-worker").read_bytes()
    assert program.count(old) == 1
    fleet.program = fleet.folder / "careless-worker"
    fleet.program.write_bytes(program.replace(old, new))
    fleet.program.chmod(0o755)


def play(stack, title, act, seed, prepare=lambda _: None):
    folder = stack.folder / title.replace(" ", "-")
    folder.mkdir(mode=0o755)
    fleet = Fleet(stack, folder)
    prepare(fleet)
    print(f"== {title}")
    began = time.monotonic()
    with contextlib.closing(PlainRedis(folder)) as redis:
        try:
            storm = Storm(fleet, redis, seed)
            verdict = act(storm)
        finally:
            with contextlib.redirect_stdout(None):
                fleet.close()
    print(
        "injected:", ", ".join(f"{name} {count}" for name, count in sorted(storm.injected.items()))
    )
    print(
        f"{len(storm.load.requests)} requests in {time.monotonic() - began:.0f} s: "
        f"{len(verdict.results)} results, of which {verdict.repeats} repeats; "
        f"{len(verdict.effects)} effects; {len(verdict.doubted)} operations reported ambiguous, "
        f"{len(verdict.left_ambiguous)} left so, {len(storm.in_flight)} in flight at the faults"
    )
    for fault in verdict.faults:
        print("broken:", fault)
    return verdict.faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    options = parser.parse_args()
    count, seed = options.requests, options.seed
    print(f"seed {seed}")

    stack = Stack(Path(tempfile.mkdtemp(prefix="runfleet-chaos.", dir="/var/tmp")))
    stack.folder.chmod(0o755)
    try:
        stack.up("--cluster")
        all_faults = plan(seed, 3, brokers_killed=len(BROKERS))
        faults = play(stack, "faults", lambda storm: storm.rage(count, all_faults), seed)
        faults += play(stack, "a rolling restart", lambda storm: storm.roll(count // 3, 12), seed)
        for name, (*_, needed) in SABOTAGES.items():
            act = functools.partial(Storm.tempt, requests=300, faults=needed)
            found = play(
                stack, f"without {name}", act, seed, functools.partial(sabotage, name=name)
            )
            if not any("double effects" in fault for fault in found):
                faults.append(f"without {name}, no double effect was seen")
    finally:
        stack.down()
    if faults:
        sys.exit(f"FAILED: {'; '.join(faults)}\nThe logs are in {stack.folder}")
    shutil.rmtree(stack.folder)
    print("Every guarantee held, and the same checks caught each sabotaged worker.")


if __name__ == "__main__":
    main()
