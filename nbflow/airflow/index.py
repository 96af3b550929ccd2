"""Looking a dotted name up in the table, importing no more than its one nbflow module."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from nbflow.airflow.names import INCIDENTAL, MIRRORS, ROWS
from nbflow.airflow.paths import EVERYTHING, Row

Target = tuple[str, str | None]  # A module, and a name in it unless the module itself is meant.


@dataclass
class Listing:
    """What one Airflow module offers."""

    own: dict[str, Target] = field(default_factory=dict)
    from_below: dict[str, Target] = field(default_factory=dict)
    whole_modules: list[str] = field(default_factory=list)


def _packages_above(module: str) -> Iterator[str]:
    while (module := module.rpartition(".")[0]).count("."):
        yield module


def _targets(row: Row) -> dict[str, Target]:
    pairs = (name.partition("=") for name in row.names if name != EVERYTHING)
    return {theirs: (row.home, ours or theirs) for theirs, _, ours in pairs}


def _build() -> dict[str, Listing]:
    listings: dict[str, Listing] = defaultdict(Listing)
    for row in ROWS:
        targets = _targets(row)
        for module in row.modules:
            listings[module].own.update(targets)
            if EVERYTHING in row.names:
                listings[module].whole_modules.append(row.home)
            for package in _packages_above(module):
                listings[package].from_below.update(targets)
    for module in MIRRORS:
        listings.setdefault(module, Listing())
    return dict(listings)


LISTINGS = _build()
_INCIDENTAL = {name: target for row in INCIDENTAL for name, target in _targets(row).items()}


def locate(module: str, name: str) -> Target | None:
    """A module's own name beats its submodule, which beats a name from further below."""
    listing, child = LISTINGS[module], f"{module}.{name}"
    if name in listing.own:
        return listing.own[name]
    if child in LISTINGS:
        return child, None
    if name in listing.from_below:
        return listing.from_below[name]
    if name.startswith("_"):
        return None
    for home in listing.whole_modules:
        if hasattr(import_module(home), name):
            return home, name
    mirrored = (locate(other, name) for other in MIRRORS.get(module, ()))
    return next(filter(None, mirrored), None) or _INCIDENTAL.get(name)


def fetch(target: Target) -> Any:
    module, name = target
    return getattr(import_module(module), name) if name else import_module(module)


def names_in(module: str) -> list[str]:
    listing = LISTINGS[module]
    whole = [name for home in listing.whole_modules for name in dir(import_module(home))]
    return sorted(name for name in {*listing.own, *listing.from_below, *whole} if name[0].isalpha())
