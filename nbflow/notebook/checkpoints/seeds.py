"""Tells when the shared random generators get a seed, even from code that no analysis reads."""

import random
import sys
from typing import Any

from nbflow.notebook.analysis.libraries import (
    FAKER_RANDOM,
    NUMPY_RANDOM,
    PYTHON_RANDOM,
    TENSORFLOW_RANDOM,
    TORCH_RANDOM,
)

_MODULES = {NUMPY_RANDOM: "numpy.random", TORCH_RANDOM: "torch", FAKER_RANDOM: "faker.generator"}
_plain_seed = random.seed
_python_is_seeded = False
_torch_seed: int | None = None
_tensorflow_generator: object = None


def watch() -> None:
    """Forgets earlier seeds. The numbers to come stay the same."""
    global _python_is_seeded, _torch_seed, _tensorflow_generator
    _python_is_seeded, _torch_seed = False, _chosen_torch_seed()
    _tensorflow_generator = _tensorflows_own()
    if random.seed is _plain_seed:
        random.seed = _noting_seed
    if _numpy_is_seeded():
        numpy_random = sys.modules["numpy.random"]
        state = numpy_random.get_state()
        numpy_random.set_bit_generator(numpy_random.MT19937())
        numpy_random.set_state(state)


def seeded() -> list[str]:
    """The generators that got a seed since `watch`."""
    has_seed = {
        PYTHON_RANDOM: _python_is_seeded,
        NUMPY_RANDOM: _numpy_is_seeded(),
        TORCH_RANDOM: _chosen_torch_seed() not in (None, _torch_seed),
        TENSORFLOW_RANDOM: _tensorflows_own() not in (None, _tensorflow_generator),
    }
    return [generator for generator, it_has in has_seed.items() if it_has]


def scramble(generator: str) -> None:
    if generator == PYTHON_RANDOM:
        _plain_seed()
    elif module := sys.modules.get(_MODULES.get(generator, "")):
        (module.random if generator == FAKER_RANDOM else module).seed()


def tensorflow_context() -> Any:
    """Only if it has a seed."""
    module = sys.modules.get("tensorflow.python.eager.context")
    context = module and module.context_safe()
    return context if context and context._seed is not None else None


def _chosen_torch_seed() -> int | None:
    """People choose small seeds, and PyTorch's own have 64 bits."""
    get = getattr(sys.modules.get("torch"), "initial_seed", None)
    return seed if get and (seed := get()) < 2**32 else None


def _tensorflows_own() -> object:
    """It makes a new generator for each seed."""
    return getattr(tensorflow_context(), "_rng", None)


def _noting_seed(a: Any = None, version: int = 2) -> None:
    global _python_is_seeded
    _plain_seed(a, version)
    _python_is_seeded = a is not None


def _numpy_is_seeded() -> bool:
    """`numpy.random.seed` drops the seed sequence that a new generator has."""
    get = getattr(sys.modules.get("numpy.random"), "get_bit_generator", None)
    return bool(get and getattr(get(), "seed_seq", True) is None)
