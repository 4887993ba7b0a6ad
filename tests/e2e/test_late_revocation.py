"""A unit is revoked while its run waits for Kafka to take the `started` record."""

import time

from harness import until, verdict, write_unit
from publishing import Team, listed
from test_agents import AGENT, marked

BULK = {"labels": {f"label{n}": "x" * 200 for n in range(15)}}


def test_an_agent_does_not_start_and_a_retry_completes_its_receipt(fleet):
    team = Team(fleet)
    retry = {"idempotent": True, "retry": {"backoff_seconds": 600}}
    team.publish(write_unit(team.folder, "flaky", ["false"], extras=retry, side_effect=True))
    answer = ["echo", marked({"content": "ran"})]
    team.publish(write_unit(team.folder, "agent", answer, extras=AGENT, side_effect=False))
    worker = fleet.start(team.trust)
    fleet.send({"unit": "flaky@1", "run_id": "flaky", **BULK})
    until(lambda: fleet.audit("retrying"), "the first attempt")
    worker.stop()

    def limit_trail(size):
        fleet.stack.admin("set", fleet.topic("audit"), "max.message.bytes", size)

    def receipt_states():
        return [each["state"] for each in listed(fleet, "receipt", "list")]

    # That holds the records with large labels, and lets those of the revocations through.
    limit_trail("2500")
    fleet.send({"unit": "agent@1", "run_id": "agent", **BULK})
    fleet.start(team.trust)
    until(lambda: receipt_states() == ["claimed"], "the second claim")
    team.revoke("flaky@1")
    team.revoke("agent@1")
    time.sleep(1)  # For so long a worker goes by what it last read.
    limit_trail("1000000")

    assert verdict(fleet.result("agent")) == ("rejected", "unit_revoked")
    assert verdict(fleet.result("flaky")) == ("failed", "retry_refused")
    assert {each["run_id"] for each in fleet.audit("released")} == {"agent", "flaky"}
    assert receipt_states() == ["completed"]
    fleet.stop_workers()
    receipt = fleet.stack.redis("KEYS", f"{fleet.name}:receipt:*")
    fleet.stack.redis("DEL", receipt, f"{fleet.name}:epoch")
    fleet.cli("receipt", "rebuild", f"--audit-key={fleet.key}", f"--key={team.key}.pub")
    assert receipt_states() == ["completed"]
