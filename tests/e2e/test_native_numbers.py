"""Numbers on their way through a native unit: long ones, numpy's, and those that JSON lacks."""

import json
from decimal import Decimal

import pytest
from harness import as_line, lines, once_text, verdict, write_files, write_unit

SECRET = "sk/live/51Hx9Qm2"
UNIT = """
import collections, copy, dataclasses, decimal, math, os

@dataclasses.dataclass
class Box:
    held: object

def run(request):
    if "numpy" in request["give"]:
        import numpy
        globals()["numpy"] = numpy
    return eval(request["give"], {**globals(), **request})
"""


@pytest.fixture
def ask(folder):
    """Gives the results' lines. With one slot, the first run starts cold and later ones warm."""
    fields = {
        "onboarding_mode": "native",
        "callable_ref": "m:run",
        "run_config": {"command": []},
        "environment_variables": [{"name": "KEY", "secret_ref": "key"}],
    }
    write_unit(folder / "units", "u", ["m"], {"m.py": UNIT}, **fields)
    write_files(folder, {"secrets/key": SECRET})
    flags = [f"--units={folder}/units", f"--secrets-dir={folder}/secrets", "--allow-secret=u=key"]

    def answers(*expressions, given="null"):
        requests = [
            f'{{"unit": "u", "input": {{"give": {as_line([each])[1:-1]}, "x": {given}}}}}'
            for each in expressions
        ]
        return lines(once_text(*requests, flags=[*flags, "--slots=1"]))

    return answers


def test_a_number_that_a_float_cannot_hold_comes_back_unchanged(ask):
    numbers = ["99999999999999.99", "0.1000000000000000055", "-1e400", "1E-400", "0.1", "9" * 5000]
    given = f"[{','.join(numbers)}]"
    *echoes, used = ask(
        '{"x": x}',
        '{"x": copy.deepcopy(tuple(x)), 1: Box({None: True, 2.5: "é"})}',
        '{"sum": x[1] + 1.5, "is_float": isinstance(x[0], float), "cents": str(x[0])}',
        given=given,
    )
    for line in echoes:
        assert f'"output":{{"x":{given}' in line, line
    rest = json.loads(echoes[1], parse_int=Decimal)["output"]["1"]
    assert rest == {"held": {"null": True, "2.5": "é"}}
    assert json.loads(used)["output"] == {"sum": 1.6, "is_float": True, "cents": numbers[0]}


def test_numpy_values_are_written_as_json(ask):
    pytest.importorskip("numpy", reason="python3-numpy is missing; run ops/setup test")
    values = {
        "numpy.int64(2**62 + 1)": 2**62 + 1,
        "numpy.float32(0.5)": 0.5,
        "numpy.arange(3).mean()": 1.0,
        "numpy.bool_(True)": True,
        "numpy.arange(4, dtype='u1').reshape(2, 2)": [[0, 1], [2, 3]],
        "numpy.array(7)": 7,
        "numpy.array(['a', 'b'])": ["a", "b"],
        "numpy.ma.array([1, 2], mask=[0, 1])": [1, None],
        "numpy.array(['2030-01-02', 'NaT'], 'M8[ns]')": ["2030-01-02T00:00:00.000000000", None],
        "numpy.array([(1, '2030-01-02')], 'i4,M8[ns]')": [[1, "2030-01-02T00:00:00.000000000"]],
        "numpy.array([1.5], numpy.longdouble)": [1.5],
        "collections.Counter(numpy.array([3, 3]))": {"3": 2},
    }
    together = f'{{"all": [{", ".join(values)}]}}'
    given, bad = map(json.loads, ask(together, '{"a": numpy.array([[1, numpy.nan]], "f4")}'))
    assert given["output"] == {"all": list(values.values())}, given["stderr"]
    assert verdict(bad) == ("failed", "output_invalid")
    assert 'NaN at "/a/0/1"' in bad["message"]


def test_a_number_that_json_lacks_is_invalid_output_with_its_pointer(ask):
    places = {
        '{"a/b": [1, {"c": math.nan}]}': 'NaN at "/a~1b/1/c"',
        '{"box": Box(-math.inf)}': '-Infinity at "/box/held"',
        '{os.environ["KEY"]: math.inf}': 'Infinity at "/[REDACTED:KEY]"',
    }
    *results, looped = map(json.loads, ask(*places, '(a := [], a.append(a), {"a": a})[2]'))
    for result, place in zip(results, places.values(), strict=True):
        assert verdict(result) == ("failed", "output_invalid") and place in result["message"]
    assert verdict(looped) == ("failed", "nonzero_exit") and "holds itself" in looped["stderr"]
