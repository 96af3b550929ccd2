"""`airflow.lineage.entities`: descriptions of a task's inlets and outlets, which change no run."""

from types import SimpleNamespace


class Entity(SimpleNamespace):
    """Holds whatever it is given."""


class File(Entity):
    def __init__(self, url: str, type_hint: str | None = None) -> None:
        super().__init__(url=url, type_hint=type_hint)


class Table(Entity): ...


class Column(Entity): ...


class Tag(Entity): ...


class User(Entity): ...
