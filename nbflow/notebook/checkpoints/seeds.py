"""Tells when the shared random generators get a seed, even from code that no analysis reads."""

import random
import sys
from typing import Any

from nbflow.notebook.analysis.libraries import NUMPY_RANDOM, PYTHON_RANDOM

_plain_seed = random.seed
_python_is_seeded = False


def watch() -> None:
    """Forgets earlier seeds. The numbers to come stay the same."""
    global _python_is_seeded
    _python_is_seeded = False
    if random.seed is _plain_seed:
        random.seed = _noting_seed
    if _numpy_is_seeded():
        numpy_random = sys.modules["numpy.random"]
        state = numpy_random.get_state()
        numpy_random.set_bit_generator(numpy_random.MT19937())
        numpy_random.set_state(state)


def seeded() -> list[str]:
    """The generators that got a seed since `watch`."""
    return [PYTHON_RANDOM] * _python_is_seeded + [NUMPY_RANDOM] * _numpy_is_seeded()


def scramble(generator: str) -> None:
    if generator == PYTHON_RANDOM:
        _plain_seed()
    elif numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def _noting_seed(a: Any = None, version: int = 2) -> None:
    global _python_is_seeded
    _plain_seed(a, version)
    _python_is_seeded = a is not None


def _numpy_is_seeded() -> bool:
    """`numpy.random.seed` drops the seed sequence that a new generator has."""
    get = getattr(sys.modules.get("numpy.random"), "get_bit_generator", None)
    return bool(get and getattr(get(), "seed_seq", True) is None)
