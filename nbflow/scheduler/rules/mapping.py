"""How many instances a mapped task gets."""

import math
from collections.abc import Callable

from nbflow.model.spec import FixedWidth, Width, XComWidth

_COMBINE: dict[str, Callable[[list[int]], int]] = {
    "product": math.prod,
    "min": min,
    "max": max,
    "sum": sum,
}


def count(width: Width, length: Callable[[XComWidth], int | None]) -> int | None:
    """None if an XCom is missing or has no length."""
    if isinstance(width, FixedWidth):
        return width.count
    if isinstance(width, XComWidth):
        return length(width)
    parts = [count(part, length) for part in width.parts]
    known = [part for part in parts if part is not None]
    return _COMBINE[width.how](known) if len(known) == len(parts) else None
