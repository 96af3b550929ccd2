"""Gives a forked process the random numbers of a fresh one: new, unless the user set a seed."""

import gc
import random
import sys
from typing import Any

_inherited: list[Any] = []  # An outer fork server's, which `gc.freeze` hides.
_seeded = False  # By the user's code, here or in an outer fork server.


class Randomness:
    """Create it before a fork server runs the user's code, and `settle` it afterwards."""

    def __init__(self) -> None:
        self._state: Any = None
        self._seed = random.seed
        random.seed = self._note_seed

    def _note_seed(self, a: Any = None, version: int = 2) -> None:
        global _seeded
        _seeded = a is not None
        self._seed(a, version)

    def settle(self) -> None:
        random.seed = self._seed
        self._state = random.getstate() if _seeded else None
        if numpy_random := sys.modules.get("numpy.random"):
            made = [
                each
                for each in gc.get_objects()
                if issubclass(type(each), numpy_random.BitGenerator)
            ]
            _inherited[:] = [each for each in (*_inherited, *made) if _drew_its_seed(each)]

    def renew(self) -> None:
        if self._state:
            random.setstate(self._state)  # Python itself reseeds this one on a fork.
        for generator in _inherited:
            generator.state = type(generator)().state


def _drew_its_seed(generator: Any) -> bool:
    """NumPy takes 128 bits from the system when it is given no seed; people type far fewer."""
    entropy = getattr(generator.seed_seq, "entropy", None)
    return isinstance(entropy, int) and entropy.bit_length() > 96
