"""`for_each` on a real Kafka. The simulator and the Check suites have the races and the limits."""

from harness import checked, lines, once_text, until, verdict, write_unit
from test_changing_logs import committed
from test_policy import write_config

EACH = {"unit": "mail", "start": "earliest", "for_each": "/items"}


def bind(fleet, topics):
    config = write_config(fleet.folder, {fleet.topic(name): each for name, each in topics.items()})
    fleet.cli("topics", "create", "--partitions=1", config)
    return config


def order(fleet, name, items):
    header = f"-Hrunfleet-run-id={name}"
    fleet.send(("ada", {"order": name, "items": items}), topic="orders", options=[header])


def test_elements_run_side_by_side_and_a_killed_worker_repeats_no_guarded_one(fleet):
    fleet.gated_unit("mail", side_effect=True)
    policy = {**EACH, "idempotency_key_from": "/order", "mounts": [f"{fleet.shared}:rw"]}
    flags = bind(fleet, {"orders": policy}), "--slots=4", "--lease-seconds=1"
    worker = fleet.start(*flags)
    order(fleet, "first", [{}, {}, {}])
    order(fleet, "second", [{}])
    assert sorted(fleet.await_starts(3)) == ["first:0", "first:1", "first:2"]

    for name in ("first:0", "first:2", "second:0"):
        fleet.open_gate(name)
    parents = sorted((each["parent"] for each in fleet.results(2)), key=lambda each: each["index"])
    assert parents == [{"run_id": "first", "index": index, "count": 3} for index in (0, 2)]
    assert committed(fleet, "orders") <= 0
    assert len(fleet.starts()) == 3

    worker.kill()
    fleet.start(*flags)
    assert verdict(fleet.result("second:0")) == ("succeeded", None)
    results = fleet.results_by_id()
    assert verdict(results["first:1"]) == ("ambiguous", "worker_lost")
    assert results["first:0"]["receipt"]["replayed"] and results["first:2"]["receipt"]["replayed"]
    assert sorted(fleet.starts()) == ["first:0", "first:1", "first:2", "second:0"]
    assert {each["parent"]["run_id"] for each in fleet.audit("finished")} == {"first", "second"}
    until(lambda: committed(fleet, "orders") == 2, "the commit of both records")


def test_each_element_drives_a_run_of_its_own_on_the_next_topic(fleet):
    fleet.unit("mail", ["cat"], side_effect=True, extras={"mounts": []})
    topics = {
        "orders": {**EACH, "results_topic": fleet.topic("mails")},
        "mails": {"unit": "mail", "start": "earliest", "input_from": "/parent"},
    }
    fleet.start(bind(fleet, topics))
    order(fleet, "first", [{}, {}, "bad", "bad"])
    results = fleet.results(4)
    assert sorted(each["output"]["index"] for each in results) == [0, 1, 2, 3]
    assert len({each["run_id"] for each in results}) == 4
    assert not any("parent" in each or each["receipt"]["replayed"] for each in results)


def test_once_prints_the_elements_of_each_record_in_order(folder):
    slow_first = 'read -r item; case "$item" in *slow*) sleep 0.2;; esac; echo "$item"'
    write_unit(folder / "units", "mail", slow_first)
    config = write_config(folder, {"orders": {**EACH, "result_key": "source"}})
    records = [{"items": [{"slow": 0}, {"n": 1}, 2]}, {"items": []}, {"items": [{"n": 3}]}]
    flags = config, f"--units={folder}/units", "--topic=orders", "--slots=4"
    results = [checked("result", line) for line in lines(once_text(*records, flags=flags))]
    assert [each["output"] for each in results] == [{"slow": 0}, {"n": 1}, None, {"n": 3}]
    assert [each["parent"]["index"] for each in results] == [0, 1, 2, 0]
    assert verdict(results[2]) == ("rejected", "invalid_request")
