"""Calls a native unit's function in its sandbox, with the input, and hands its value over."""

from __future__ import annotations

import importlib
import json
import os
import sys
from collections.abc import Callable, Coroutine
from typing import Any

NOT_FINITE = "not finite: "  # worker/plan/native.c reads the report that follows it.
DEEPEST = 100  # More than the worker accepts, and less than Python's stack does.
NATIVE_TO_JSON = (str, int, float, list, tuple, dict, type(None))


class LongNumber(float):
    """A number that a float cannot hold. It computes as the nearest float, and prints as given."""

    exists = False
    text = ""

    def __repr__(self) -> str:
        return self.text


class NotFiniteError(Exception):
    """Its argument is the report for the worker."""


def read_number(text: str) -> float:
    """The worker spells a number as Python does, unless that would change its value."""
    nearest = float(text)
    if repr(nearest) == text:
        return nearest
    number = LongNumber(nearest)
    number.text = text
    LongNumber.exists = True
    return number


def find(reference: str, default_module: str) -> Callable[[Any], Any]:
    module, _, names = reference.rpartition(":" if ":" in reference else ".")
    module = module or default_module
    try:
        found: Any = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # One of its own imports failed, and the traceback shows which.
        sys.exit(f"callable_ref: there is no module {module}; add {module.replace('.', '/')}.py")
    for name in names.split("."):
        if not hasattr(found, name):
            sys.exit(f"callable_ref: {module} has no {names}; define it, or name another function")
        found = getattr(found, name)
    if not callable(found):
        sys.exit(f"callable_ref: {reference} is a {type(found).__name__}, not a function")
    function: Callable[[Any], Any] = found
    return function


def is_a(value: Any, module: str, name: str) -> bool:
    """Imports nothing: a value's class has been imported by whoever made the value."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def plain_numpy(value: Any) -> Any:
    kind = value.dtype.kind
    if kind == "m":  # As a number, it would lose its unit.
        raise TypeError("the output holds a timedelta64, which JSON cannot; divide it by a unit")
    if kind == "c":
        raise TypeError("the output holds a complex number, which JSON cannot; give its two parts")
    has_fields = value.dtype.names is not None
    if (kind == "M" or has_fields) and value.ndim > 0:  # tolist() makes integers of nanoseconds.
        return list(value)
    if has_fields:
        return [value[name] for name in value.dtype.names]
    if kind == "M":
        return None if str(value) in ("NaT", "--") else str(value)
    if value.dtype.char == "g" and value.ndim == 0:  # A long double, which Python has no type for.
        return read_number(str(value)) if sys.modules["numpy"].isfinite(value) else float(value)
    return value.tolist()


def plain(value: Any) -> Any:
    """What JSON can hold of a Pydantic model, a dataclass, or the usual types of their fields."""
    if is_a(value, "numpy", "generic") or is_a(value, "numpy", "ndarray"):
        return plain_numpy(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)  # A model's schema has the aliases.
    if hasattr(value, "__dataclass_fields__"):
        fields = importlib.import_module("dataclasses").fields(value)
        return {field.name: getattr(value, field.name) for field in fields}
    if is_a(value, "enum", "Enum"):
        return value.value
    if is_a(value, "datetime", "date") or is_a(value, "datetime", "time"):
        return value.isoformat()
    if is_a(value, "decimal", "Decimal") or is_a(value, "uuid", "UUID"):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, (set, frozenset)):
        return list(value)
    kind = type(value).__name__
    raise TypeError(f"the output holds a {kind}, which JSON cannot; turn it into text or a number")


def name_of(key: Any) -> str:
    while not isinstance(key, NATIVE_TO_JSON):
        key = plain(key)
    if isinstance(key, (list, tuple, dict)):
        raise TypeError(f"the output has a {type(key).__name__} as a key; turn it into text")
    if isinstance(key, LongNumber):
        return key.text
    return str.__str__(key) if isinstance(key, str) else json.dumps(key)


def spell(value: Any, path: tuple[str, ...]) -> str:
    """Slower than json.dumps(), but it keeps long numbers, and knows where in the output it is."""
    while not isinstance(value, NATIVE_TO_JSON):
        value = plain(value)
    if len(path) > DEEPEST:
        sys.exit(f"the output holds itself, or nests more than {DEEPEST} deep; flatten it")
    if isinstance(value, LongNumber):
        return value.text
    if isinstance(value, dict):
        named = [(name_of(key), item) for key, item in value.items()]
        members = [f"{json.dumps(name)}:{spell(item, (*path, name))}" for name, item in named]
        return "{" + ",".join(members) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join([spell(item, (*path, str(i))) for i, item in enumerate(value)]) + "]"
    text = json.dumps(value)
    if text in ("NaN", "Infinity", "-Infinity"):
        raise NotFiniteError({"number": text, "path": path})
    return text


# json.dumps() and json.loads() would make these anew for each of a resident's runs.
encode = json.JSONEncoder(allow_nan=False, default=plain).encode
decode = json.JSONDecoder(parse_float=read_number).decode


def spell_batch(answer: Any) -> str:
    """A number that JSON cannot hold fails only the request whose output has it."""

    def or_report(output: Any) -> Any:
        try:
            spell(output, ())
        except NotFiniteError as error:
            return [NOT_FINITE, error.args[0]]
        return output

    return spell({**answer, "outputs": [or_report(each) for each in answer["outputs"]]}, ())


def write(output: Any) -> str:
    if not LongNumber.exists:
        try:
            text = encode(output)
        except (TypeError, ValueError):
            text = ""  # spell() takes more kinds of keys, and otherwise names the cause.
        if text and not LongNumber.exists:  # plain() may have made the first.
            return text
    try:
        while not isinstance(output, NATIVE_TO_JSON):
            output = plain(output)
        has_outputs = isinstance(output, dict) and isinstance(output.get("outputs"), (list, tuple))
        is_batch = has_outputs and "RUNFLEET_BATCH" in os.environ
        return spell_batch(output) if is_batch else spell(output, ())
    except NotFiniteError as error:
        return NOT_FINITE + json.dumps(error.args[0])


def with_any_digits(convert: Callable[[Any], Any], value: Any) -> Any:
    """Python refuses integers of over 4,300 digits as text. The unit's own code keeps that rule."""
    if not hasattr(sys, "set_int_max_str_digits"):
        return convert(value)
    limit = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)
    try:
        return convert(value)
    finally:
        sys.set_int_max_str_digits(limit)


def main() -> None:
    sys.path[:0] = [os.getcwd(), "/workspace"]
    output_path = os.environ.pop("ZEROTH_OUTPUT_FILE")
    function = find(*sys.argv[1:])
    output = function(with_any_digits(decode, sys.stdin.read()))
    if isinstance(output, Coroutine):
        output = importlib.import_module("asyncio").run(output)  # Too slow to import for all.
    text = with_any_digits(write, output)
    with open(output_path, "w", encoding="ascii") as file:
        file.write(text)


if __name__ == "__main__":
    main()
