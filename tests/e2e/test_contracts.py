"""Contracts on a run's way in and out, and what `unit validate` says of them."""

import json

import pytest
from harness import once, rows, runfleet, verdict, write_unit

ORDER = {
    "$defs": {"Item": {"properties": {"price": {"type": "number", "minimum": 0}}}},
    "properties": {"items": {"type": "array", "items": {"$ref": "#/$defs/Item"}}},
    "required": ["items"],
}
TOTAL = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "properties": {"total": {"type": "number", "multipleOf": 0.01}},
}
CONTRACTS = {
    "files": {"contracts/order.json": ORDER, "contracts/v1/total.json": TOTAL},
    "input_contract_ref": "contract://order",
    "output_contract_ref": "contract://v1/total",
}


def problems(unit):
    done = runfleet("unit", "validate", unit, check=False)
    assert done.returncode == 1
    return rows(done.stdout)


def test_input_is_checked_before_the_run_and_output_after_it(folder):
    write_unit(folder, "u", ["cat"], **CONTRACTS)
    inputs = [
        {"items": [{"price": 1}], "total": 19.99},
        {"items": [{"price": 1}, {"price": -1}]},
        {},
        {"items": [], "total": 0.001},
    ]
    requests = [{"unit": "u", "input": each} for each in inputs]
    good, negative, empty, odd = once(*requests, flags=[f"--units={folder}"])
    assert good["output"] == inputs[0]
    for result in (negative, empty):
        assert verdict(result) == ("rejected", "input_invalid")
        assert (result["attempt"], result["sandbox"]) == (0, None)
    assert "at /items/1/price: -1 is below the minimum of 0 (minimum)" in negative["message"]
    assert '"items" is missing (required)' in empty["message"]
    assert (verdict(odd), odd["output"]) == (("failed", "output_invalid"), None)
    assert "at /total: " in odd["message"] and "(multipleOf)" in odd["message"]
    assert json.loads(odd["stdout"]) == inputs[3]


def test_bad_input_leaves_no_receipt_but_bad_output_does(folder):
    write_unit(folder, "u", ["cat"], side_effect=True, **CONTRACTS)
    inputs = [{}, *[{"items": [], "total": "free"}] * 2]
    requests = [{"unit": "u", "idempotency_key": "k", "input": each} for each in inputs]
    refused, first, second = once(*requests, flags=[f"--units={folder}", "--slots=1"])
    assert (refused["reason"], refused["receipt"]) == ("input_invalid", None)
    assert first["reason"] == second["reason"] == "output_invalid"
    assert [each["receipt"]["replayed"] for each in (first, second)] == [False, True]


def test_what_has_run_is_replayed_even_if_a_newer_contract_refuses_it(folder):
    write_unit(folder, "u", ["cat"], side_effect=True)
    write_unit(folder, "u", ["cat"], side_effect=True, version=2, **CONTRACTS)
    requests = [{"unit": name, "idempotency_key": "k"} for name in ("u@1", "u@2")]
    _, again = once(*requests, flags=[f"--units={folder}", "--slots=1"])
    assert (again["status"], again["receipt"]["replayed"]) == ("succeeded", True)


def test_a_pattern_that_would_never_end_rejects_only_its_own_run(folder):
    files = {"contracts/in.json": {"properties": {"a": {"pattern": "^(a|aa)+$"}}}}
    write_unit(folder, "u", ["cat"], files, input_contract_ref="contract://in")
    requests = [{"unit": "u", "input": {"a": text}} for text in ("a" * 200 + "!", "aaa")]
    endless, plain = once(*requests, flags=[f"--units={folder}"])
    assert verdict(endless) == ("rejected", "input_invalid") and "limit" in endless["message"]
    assert plain["status"] == "succeeded"


@pytest.mark.parametrize(
    ("contract", "hint"),
    [
        ({"properties": {"a": {"minimun": 1}}}, "/properties/a/minimun: is not a known keyword"),
        ({"$ref": "other.json"}, "/$ref"),
        ("{'type': 'object'}", "only double quotes"),
        ("null", "null is not a schema"),
    ],
)
def test_a_unit_whose_contract_cannot_be_enforced_does_not_load(folder, contract, hint):
    files = {"contracts/in.json": contract}
    unit = write_unit(folder, "u", ["cat"], files, input_contract_ref="contract://in")
    [problem] = problems(unit)
    assert problem["file"].endswith("contracts/in.json")
    assert hint in f"{problem['path']}: {problem['message']}"
    result = once({"unit": "u"}, flags=[f"--units={folder}"])
    assert verdict(result) == ("rejected", "unit_not_found") and hint in result["message"]


def test_validate_lists_the_problems_of_manifest_and_contracts_at_once(folder):
    refs = {"input_contract_ref": "contract://in", "output_contract_ref": "contract://out"}
    files = {"contracts/in.json": {"type": "text"}}
    unit = write_unit(folder, "u", ["cat"], files, input_mode="stdin", timeout_secs=3, **refs)
    found = problems(unit)
    assert {(row["file"].removeprefix(f"{unit}/"), row["path"], row["code"]) for row in found} == {
        ("unit.json", "/input_mode", "shape_error"),
        ("unit.json", "/timeout_secs", "shape_error"),
        ("unit.json", "/output_contract_ref", "invalid_output_contract"),
        ("contracts/in.json", "/type", "invalid_input_contract"),
    }
    assert any("add that JSON Schema" in row["message"] for row in found)


def test_a_default_of_infinity_is_refused_with_its_remedy(folder):
    files = {"contracts/in.json": {"default": float("inf")}}
    [problem] = problems(
        write_unit(folder, "u", ["cat"], files, input_contract_ref="contract://in")
    )
    assert "leave it out, or write a finite one" in problem["message"]


@pytest.mark.parametrize("ref", ["order", "contract://", "contract://../order"])
def test_a_ref_must_name_a_file_of_the_unit(folder, ref):
    [problem] = problems(write_unit(folder, "u", ["cat"], input_contract_ref=ref))
    assert "must be contract://NAME" in problem["message"]


def test_a_wrong_shape_hides_no_other_problem(folder):
    unit = write_unit(
        folder,
        "u",
        ["cat"],
        extras={"idempotnet": True},
        input_mode="stdin",
        timeout=3,
        run_config={"working_directory": "../out"},
    )
    problems = rows(runfleet("unit", "validate", unit, check=False).stdout)
    assert len(problems) == 4
    assert "path_escapes_workspace" in {problem["code"] for problem in problems}
