"""Looks at users' functions. From Python 3.14 an annotation may name what isn't defined."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

_AS_TEXT: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    from annotationlib import Format

    _AS_TEXT["annotation_format"] = Format.STRING


def signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except NameError:
        return inspect.signature(function, **_AS_TEXT)


def annotations(function: Callable[..., Any]) -> dict[str, Any]:
    """As text, if one of them can't be evaluated."""
    try:
        return getattr(function, "__annotations__", {})
    except NameError:
        return inspect.get_annotations(function, format=_AS_TEXT["annotation_format"])  # type: ignore[call-arg, unused-ignore]
