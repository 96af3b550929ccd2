"""What code does with global names, as data."""

import ast
from dataclasses import dataclass, field

from nbflow.notebook.analysis.syntax import Magic

ANYTHING = "*"  # Among names, for code that can't be seen.


@dataclass
class Usage:
    reads: set[str] = field(default_factory=set)  # Perhaps before binding them itself.
    binds: set[str] = field(default_factory=set)  # Or deletes, on some path.
    surely_binds: set[str] = field(default_factory=set)
    mutates: set[str] = field(default_factory=set)  # Evidently.
    exposes: set[str] = field(default_factory=set)  # To code that might keep or change them.
    calls: set[str] = field(default_factory=set)  # Dotted, as written.
    stores: set[str] = field(default_factory=set)  # Attributes and items assigned, dotted.

    def add(self, other: "Usage") -> None:
        """Takes in code that may run next."""
        self.reads |= other.reads - self.surely_binds
        self.binds |= other.binds
        self.mutates |= other.mutates
        self.exposes |= other.exposes
        self.calls |= other.calls
        self.stores |= other.stores


@dataclass
class Statement:
    node: ast.stmt
    now: Usage = field(default_factory=Usage)
    later: Usage = field(default_factory=Usage)  # When the functions that it makes are called.
    imports: dict[str, str] = field(default_factory=dict)  # What each name stands for.
    modules: list[str] = field(default_factory=list)
    magics: list[Magic] = field(default_factory=list)
    definitions: set[str] = field(default_factory=set)
    aliases: list[tuple[str, str]] = field(default_factory=list)
    arguments: list[tuple[str, str]] = field(default_factory=list)  # A function and a variable.
    tables: set[str] = field(default_factory=set)  # Words of its SQL, which may name variables.
    changes_arguments: bool = False
    opens_for_writing: bool = False

    @property
    def text(self) -> str:
        return ast.unparse(self.node)
