"""The input arrives as the argument, and the value is the output."""

from typing import Any


def count(request: dict[str, Any]) -> dict[str, int]:
    return {"words": len(request["text"].split())}
