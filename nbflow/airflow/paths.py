"""The rules by which one row of the table gets its Airflow 1.10, 2 and 3 import paths."""

from typing import NamedTuple

EVERYTHING = "*"


class Row(NamedTuple):
    """`names` of the nbflow module `home`, served at `modules` and at the packages above them."""

    modules: tuple[str, ...]
    home: str
    names: tuple[str, ...]  # `Theirs=Ours` where the two differ.


def core(modules: str, home: str, names: str = EVERYTHING) -> Row:
    paths = (f"airflow.{each}".rstrip(".") for each in modules.split())
    return Row(tuple(paths), f"nbflow.{home}", tuple(names.split()))


def borrowed(modules: str, library: str, names: str = EVERYTHING) -> Row:
    """What Airflow only passes on from Python or from a library."""
    return core(modules, "", names)._replace(home=library)


def provider(package: str, module: str, home: str, names: str, old: str = "") -> Row:
    """`module` is such as `hooks.postgres`, which in 1.10 was `hooks.postgres_hook`.

    `old` lists any 1.10 file names that don't follow that rule.
    """
    kind, _, stem = module.partition(".")
    old_kind = "operators" if kind == "transfers" else kind
    old_stems = (stem, f"{stem}_{old_kind.removesuffix('s')}", *old.split())
    olds = [f"{prefix}{old_kind}.{each}" for prefix in ("", "contrib.") for each in old_stems]
    return core(" ".join([f"providers.{package}.{module}", *olds]), home, names)


def standard(module: str, home: str, names: str, old: str = "") -> Row:
    """What was part of Airflow 2 itself, and is the standard provider's in 3."""
    row = provider("standard", module, home, names, old)
    shared = f"airflow.providers.common.compat.standard.{module}"
    return row._replace(modules=(*row.modules, shared))
