"""Calls a native unit's function in its sandbox, with the input, and hands its value over."""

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


def plain(value: Any) -> Any:
    """What JSON can hold of a Pydantic model or a dataclass."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "__dataclass_fields__"):
        return importlib.import_module("dataclasses").asdict(value)
    raise TypeError(f"the output holds a {type(value).__name__}, which JSON cannot")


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
