"""Keeps slow imports out of nbflow's own processes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def skip_uri_grammar() -> Iterator[None]:
    """Import jsonschema, nbformat or papermill within this to save a second.

    jsonschema builds a grammar for the `iri` format if it finds this package, which JupyterLab
    installs. Nothing that nbflow validates has that format.
    """
    if "rfc3987_syntax" in sys.modules:
        yield
        return
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        sys.modules.pop("rfc3987_syntax", None)
