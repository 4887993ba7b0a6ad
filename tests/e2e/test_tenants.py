"""A command that names a tenant acts for no other, and no rejection tells one tenant of another."""

import json

from harness import rows, verdict, write_files

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def test_a_command_that_names_a_tenant_acts_for_no_other(fleet):
    fleet.unit("charge", "echo x >>/shared/starts; exit 3", side_effect=True)
    write_files(fleet.folder, {"acme.yaml": "tenant: acme\n"})
    config = f"--config={fleet.folder}/acme.yaml"
    fleet.start(config, "--allow=exec")
    request = {"unit": "charge", "idempotency_key": "k"}
    key = fleet.ask(request, "--tenant=acme")["receipt"]["operation_key"]

    for status, *words in [
        (1, "workspace", "put", "w", "-", "note"),
        (1, "workspace", "put", "w", "-", "note", config),
        (1, "workspace", "git-init", "w"),
        (125, "workspace", "exec", "w", "true"),
        (125, "workspace", "shell", "w"),
        (125, "exec", "-w", "w", "true"),
    ]:
        done = fleet.cli("--tenant=other", *words, stdin="text", check=False)
        assert done.returncode == status and "run as acme" in done.stderr, (words, done.stderr)
    result = fleet.ask(request, "--tenant=other")
    assert (verdict(result), result["receipt"]) == (("rejected", "tenant_mismatch"), None)
    fleet.send(request, options=["-Hrunfleet-tenant=\udcff\n"])
    assert [each["reason"] for each in fleet.results(9)].count("tenant_mismatch") == 8
    assert fleet.cli("workspace", "list").stdout == "" and fleet.read("dead") == []
    assert fleet.stack.redis("KEYS", f"{fleet.name}:receipt:*") == f"{fleet.name}:receipt:{key}"
    assert len(fleet.starts()) == 1

    permit = ("receipt", "resolve", key, "--permit", "--reason=x", f"--audit-key={fleet.key}")
    for words in (permit, ("receipt", "show", key)):
        done = fleet.cli(*words, "--tenant=other", check=False)
        assert done.returncode == 2 and "belongs to the tenant acme" in done.stderr
    fleet.cli(*permit, "--tenant=acme")
    done = fleet.cli("submit", "charge", "--tenant=" + "x" * 600, check=False)
    assert done.returncode == 2 and "256 bytes" in done.stderr

    fleet.cli("workspace", "put", "w", "-", "note", stdin="a command that names none")
    assert [row["tenant"] for row in rows(fleet.cli("workspace", "list").stdout)] == ["acme"]
    assert fleet.verify()["verified"]


def test_a_rejection_on_another_tenants_results_topic_has_only_the_run_id(fleet):
    policy = {
        "tenant": "shop",
        "unit": "u",
        "start": "earliest",
        "results_topic": fleet.topic("paid"),
    }
    topics = f"--topics={json.dumps({fleet.topic('orders'): policy})}"
    fleet.cli("topics", "create", "--partitions=1", topics)
    fleet.start(topics)
    fleet.env["TRACEPARENT"] = TRACE
    request = {"unit": "u", "run_id": "r", "labels": {"customer": "private"}}
    result = fleet.ask(request, f"--topic={fleet.topic('orders')}", "--key=private")
    assert (result["run_id"], result["reason"]) == ("r", "invalid_request")
    [record] = fleet.read("results", "%k %h %s\x1e")
    assert "private" not in record and TRACE not in record
