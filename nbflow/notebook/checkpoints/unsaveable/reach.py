"""What a statement may do, through all the user's own functions and classes that it can call."""

import ast
import inspect
import re
from types import CodeType, FunctionType, ModuleType
from typing import Any

from nbflow.notebook.checkpoints.modules import Belongings

_ACTS_OUTSIDE = re.compile(
    r"send(mail|_message)?|post|(upload|publish|delete|write)(_\w+)?|put_object|system|Popen|"
    r"to_(csv|parquet|excel|pickle)|check_call|remove|unlink|rmtree|copy(file|tree|2)"
)
_WRITES_TABLES = frozenset({"to_sql", "drop_all", "executemany", "copy_from", "copy_expert"})
_WRITING_SQL = re.compile(
    r"\b((drop|alter)\s+(table|view|schema|index|database)\b|truncate\s|delete\s+from\b|"
    r"(insert|replace|merge)\s+((or\s+)?\w+\s+)?into\b|update\s+(\S+\s+set\b|$)|"
    r"create\s+(or\s+replace\s+)?(table|view|schema)\b(?!\s+if\s+not))",
    re.IGNORECASE,
)
_HARMLESS_SQL = re.compile(
    r"\s*(select|with|show|pragma|set|use|attach|load|install|create\b.*\bif not exists)\b",
    re.IGNORECASE,
)
_CALLED_UNNAMED = frozenset({"__init__", "__post_init__", "__call__", "__enter__"})


class Reach:
    def __init__(self, node: ast.stmt, belongings: Belongings) -> None:
        self._own = {"__main__", *belongings.own()}
        self._names: set[str] = set()
        self._texts: set[str] = set()
        self._seen: set[CodeType] = set()
        self._owners: dict[int, Any] = {}  # Modules and classes, whose functions may be called.
        module = ast.Module([node], [])
        code = compile(module, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        self._follow(code, belongings.namespace)
        known = None
        while known != (known := (len(self._seen), len(self._owners))):
            for owner in list(self._owners.values()):
                for name in (self._names | _CALLED_UNNAMED) & vars(owner).keys():
                    self._meet(vars(owner)[name])

    def acts_outside(self) -> bool:
        return any(map(_ACTS_OUTSIDE.fullmatch, self._names))

    def writes_to_database(self) -> bool:
        """SQL that can't be seen, such as a file's, counts as writing."""
        executes = any(name.startswith(("execute", "exec_driver")) for name in self._names)
        if self._names & _WRITES_TABLES:
            return True
        if (executes or "sql" in self._names) and any(map(_WRITING_SQL.search, self._texts)):
            return True
        is_unseen = self._names & {"read", "read_text"} or not any(
            map(_HARMLESS_SQL.match, self._texts)
        )
        return executes and bool(is_unseen)

    def _follow(self, code: CodeType, namespace: dict[str, Any]) -> None:
        if code in self._seen:
            return
        self._seen.add(code)
        self._names.update(code.co_names)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self._follow(constant, namespace)
            elif isinstance(constant, str):
                self._texts.add(constant)
        for name in namespace.keys() & code.co_names:
            self._meet(namespace[name])

    def _meet(self, value: Any) -> None:
        kind = type(value)
        if kind is str:
            self._texts.add(value)
        elif kind is ModuleType:
            if value.__name__ in self._own:
                self._owners[id(value)] = value
        elif kind is FunctionType and value.__globals__.get("__name__") in self._own:
            self._follow(value.__code__, value.__globals__)
        for base in (value if isinstance(value, type) else kind).__mro__:
            if base.__module__ in self._own:
                self._owners[id(base)] = base
        if kind in (classmethod, staticmethod):
            self._meet(value.__func__)
        elif wrapped := inspect.getattr_static(value, "__wrapped__", None):
            self._meet(wrapped)
