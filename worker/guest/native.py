"""Calls a native unit's function in its sandbox, with the input, and hands its value over."""

from __future__ import annotations

import importlib
import json
import os
import sys
from collections.abc import Callable, Coroutine
from typing import Any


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


def plain(value: Any) -> Any:
    """What JSON can hold of a Pydantic model, a dataclass, or the usual types of their fields."""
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


def main() -> None:
    output_path = os.environ.pop("ZEROTH_OUTPUT_FILE")
    sys.path[:0] = [os.getcwd(), "/workspace"]
    output = find(*sys.argv[1:])(json.load(sys.stdin))
    if isinstance(output, Coroutine):
        output = importlib.import_module("asyncio").run(output)  # Too slow to import for all.
    text = json.dumps(output, allow_nan=False, default=plain)
    with open(output_path, "w", encoding="ascii") as file:
        file.write(text)


if __name__ == "__main__":
    main()
