"""A seeded mix of requests, and the verdict on what a fleet made of them.

Side effects are counted outside Runfleet: each unit of CHARGES appends its operation to a file.
"""

import json
import subprocess
from collections import Counter, defaultdict

from harness import lines, until

KEYS = 150
RESIDENT, BATCH = {"resident": {"max_runs": 50}}, {"batch": {"max": 20, "wait_ms": 20}}
# In the order in which faults catch them in the act.
CHARGES = {"resident": RESIDENT, "batched": BATCH, "charge": None, "both": RESIDENT | BATCH}
MIX = {
    "charge": 14,
    "resident": 9,
    "batched": 6,
    "both": 6,
    "again": 10,
    "decline": 3,
    "upsert": 4,
    "flaky": 4,
    "compute": 42,
    "missing": 1,
    "broken": 1,
}
EFFECT = 'echo "$ZEROTH_INPUT_OP" >>/shared/effects; '
NAP = 'sleep "$ZEROTH_INPUT_NAP"; echo "{\\"op\\": $ZEROTH_INPUT_OP}"'
FUNCTION = """
import time

def charge(request):
    with open("/shared/effects", "a") as effects:
        effects.write(f"{request['op']}\\n")
    time.sleep(request["nap"])
    return {"op": request["op"]}

def run(request):
    if "inputs" in request:
        return {"outputs": [charge(each) for each in request["inputs"]]}
    return charge(request)
"""
NATIVE = {"onboarding_mode": "native", "callable_ref": "m:run", "run_config": {"command": []}}


def write_units(fleet):
    mode = {"input_mode": "env_vars"}
    retry = {"retry": {"max_attempts": 5, "backoff_seconds": 0.1}}
    flaky = '[ "$RUNFLEET_ATTEMPT" -gt 1 ] || exit 1; '
    fleet.unit("charge", EFFECT + NAP, side_effect=True, **mode)
    for name, extras in CHARGES.items():
        if extras:
            fields = {"files": {"m.py": FUNCTION}, "resource_limits": {"memory_mb": 64}, **NATIVE}
            fleet.unit(name, ["m"], True, extras, **fields)
    fleet.unit("decline", EFFECT + "exit 3", side_effect=True, **mode)
    fleet.unit("upsert", flaky + NAP, True, {"idempotent": True, **retry}, **mode)
    fleet.unit("flaky", flaky + NAP, extras=retry, **mode)
    fleet.unit("compute", NAP, **mode)


class Load:
    def __init__(self, fleet, chance):
        self.fleet = fleet
        self.chance = chance
        self.mix = dict(MIX)
        self.requests = {}
        self.keys = {}
        self.charges = []
        write_units(fleet)

    def invent(self):
        number, chance = len(self.requests), self.chance
        [kind] = chance.choices(list(self.mix), list(self.mix.values()))
        if kind == "again" and self.charges:
            first = chance.choice(self.charges[-200:])
            request = {**first, "run_id": f"r{number}"}
            # Under another key it may reach another worker first, and so has no place in an order.
            key = self.keys[first["input"]["op"]]
            if chance.random() < 0.3:
                key, self.keys[first["input"]["op"]] = "", ""
        else:
            nap = chance.choices([0, 0.05, 0.8], [85, 14, 1])[0]
            request = {
                "unit": "compute" if kind == "again" else kind,
                "run_id": f"r{number}",
                "idempotency_key": f"op{number}",
                "inptu" if kind == "broken" else "input": {"op": number, "nap": nap},
            }
            key = self.keys[number] = f"k{chance.randrange(KEYS)}"
            if kind in CHARGES:
                self.charges.append(request)
        self.requests[request["run_id"]] = request
        return key, request

    def transactional_id(self):
        return f"-Xtransactional.id={self.fleet.name}"

    def send(self, count, in_transaction=False):
        batch = [self.invent() for _ in range(count)]
        option = self.transactional_id() if in_transaction else "-Xenable.idempotence=true"
        self.fleet.send(*batch, partition=-1, options=[option])

    def abandon_transaction(self):
        """Its producer dies, and the next one under that id has it aborted."""
        topic, name = self.fleet.topic("requests"), f"aborted{len(self.requests)}"
        request = {"unit": "charge", "run_id": name, "input": {"op": -1, "nap": 0}}
        argv = ["kcat", "-qP", "-b", self.fleet.env["RUNFLEET_BROKERS"], "-t", topic]
        uncommitted = ("-Ce", "-t", topic, "-o-200", "-Xisolation.level=read_uncommitted")
        with subprocess.Popen([*argv, self.transactional_id()], stdin=subprocess.PIPE) as producer:
            try:
                producer.stdin.write(f"{json.dumps(request)}\n".encode() * 100)
                producer.stdin.flush()
                until(lambda: name in self.fleet.stack.kcat(*uncommitted), "an open transaction")
            finally:
                producer.kill()

    def charging_unit(self, turn):
        units = [name for name in CHARGES if name in self.mix]
        return units[turn % len(units)]

    def send_charge(self, nap, turn):
        """Under a key of its own."""
        number, unit = len(self.requests), self.charging_unit(turn)
        request = {"unit": unit, "run_id": f"r{number}", "idempotency_key": f"op{number}"}
        self.requests[f"r{number}"] = request = {**request, "input": {"op": number, "nap": nap}}
        self.keys[number] = f"own{number}"
        self.charges.append(request)
        self.fleet.send((self.keys[number], request), partition=-1)
        return request

    def send_and_await_charges(self, count):
        charges = [self.send_charge(0, turn) for turn in range(count)]
        wanted = {each["run_id"] for each in charges}
        until(lambda: self.answered() >= wanted, "the results of some charges", seconds=180)
        return charges

    def send_again(self, charges):
        for first in charges:
            request = {**first, "run_id": f"r{len(self.requests)}"}
            self.requests[request["run_id"]] = request
            self.fleet.send((self.keys[first["input"]["op"]], request), partition=-1)

    def effects(self):
        path = self.fleet.shared / "effects"
        return [int(line) for line in lines(path.read_text())] if path.exists() else []

    def answered(self):
        return set(self.fleet.read("results", "%k\x1e"))

    def is_answered(self):
        return self.answered() >= self.requests.keys()

    def lag(self):
        return json.loads(self.fleet.cli("top").stdout)["lag"]


class Verdict:
    """`faults` has a line for each broken guarantee."""

    def __init__(self, load):
        fleet = load.fleet
        self.load = load
        self.faults = []
        self.results = [json.loads(text) for text in fleet.read("results")]
        self.effects = load.effects()
        unasked = {each["run_id"] for each in self.results} - load.requests.keys()
        assert not unasked, f"aborted requests have run: {unasked}"
        self.statuses = defaultdict(set)
        self.operation_keys = {}
        for result in self.results:
            request = load.requests[result["run_id"]]
            if "input" in request:
                self.statuses[request["input"]["op"]].add(result["status"])
            if result["receipt"]:
                self.operation_keys[request["input"]["op"]] = result["receipt"]["operation_key"]
        self.doubted = {op for op, seen in self.statuses.items() if "ambiguous" in seen}
        self.left_ambiguous = {op for op in self.doubted if self.statuses[op] == {"ambiguous"}}
        self.repeats = len(self.results) - len({result["run_id"] for result in self.results})

        self.check_completeness()
        self.check_values()
        self.check_effects()
        self.check_order()

    def require_none(self, offenders, what):
        if offenders:
            self.faults.append(f"{len(offenders)} {what}, such as {sorted(offenders)[:5]}")

    def check_completeness(self):
        fleet, wanted = self.load.fleet, self.load.requests.keys()
        events = map(json.loads, fleet.read("audit"))
        audited = {event["run_id"] for event in events if event["event"] == "finished"}
        self.require_none(wanted - {each["run_id"] for each in self.results}, "without a result")
        self.require_none(wanted - audited, "without a finished record")
        if lag := self.load.lag():
            self.faults.append(f"a lag of {lag} is left")
        if not fleet.verify()["verified"]:
            self.faults.append("the audit trail does not verify")
        books = fleet.cli("audit", "reconcile", f"--key={fleet.key}.pub", check=False)
        if books.returncode != 0:
            self.faults.append(f"the audit trail does not reconcile: {books.stdout[:500]}")

    def check_values(self):
        expected = {"decline": "failed", "missing": "rejected", "broken": "rejected"}
        wrong = set()
        self.without_output = set()
        for result in self.results:
            request = self.load.requests[result["run_id"]]
            status = expected.get(request["unit"], "succeeded")
            output = {"op": request["input"]["op"]} if status == "succeeded" else None
            if (result["receipt"] or {}).get("output_lost"):
                self.without_output.add(request["input"]["op"])
                output = None
            may_be_lost = request["unit"] in (*CHARGES, "decline")
            if (result["status"], result["output"]) != (status, output) and not (
                may_be_lost and result["status"] == "ambiguous"
            ):
                wrong.add((result["run_id"], request["unit"], result["reason"] or ""))
        self.require_none(wrong, "with a wrong result")

    def check_effects(self):
        counts = Counter(self.effects)
        done = {each["input"]["op"] for each in self.load.charges}
        done = {op for op in done if "succeeded" in self.statuses[op]}
        self.require_none({op for op, count in counts.items() if count > 1}, "double effects")
        self.require_none(done - counts.keys(), "successes without their effect")

    def check_order(self):
        last, overtaken = {}, set()
        for op in self.effects:
            key = self.load.keys[op]
            if key and op not in self.doubted:
                if op < last.get(key, -1):
                    overtaken.add(op)
                last[key] = max(op, last.get(key, -1))
        self.require_none(overtaken, "effects out of their key's order")

    def check_ambiguity(self, in_flight):
        """An output is lost if its worker dies before it has sent it, and Redis then loses it."""
        for name, ops in (
            ("ambiguous", self.left_ambiguous),
            ("without output", self.without_output),
        ):
            strays = {op for op in ops if self.operation_keys[op] not in in_flight}
            self.require_none(strays, f"left {name} that were not in flight at a fault")

    def check_nothing_repeated(self):
        counts = Counter(result["run_id"] for result in self.results)
        self.require_none({run for run, count in counts.items() if count > 1}, "duplicate results")
        self.require_none(self.doubted, "ambiguous")
