"""Importing quickly, at the start of a process of our own."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

RARELY = 100_000  # Allocations between two collections.


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Imports leave next to no garbage, yet looking for it takes a fifth of their time."""
    usual = gc.get_threshold()
    gc.set_threshold(RARELY)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == RARELY:  # Else the user's code has made its own choice.
            gc.set_threshold(*usual)
