"""How user code reaches its project: through its supervisor, or by hand through the store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from nbflow.model.services import Services
from nbflow.system.project import Project

_bound: tuple[Project, Services, int] | None = None
_found: Project | None = None


def bind(project: Project, services: Services) -> None:
    global _bound
    _bound = project, services, os.getpid()


@contextmanager
def bound(project: Project, services: Services) -> Iterator[None]:
    global _bound
    before = _bound
    bind(project, services)
    try:
        yield
    finally:
        _bound = before


@contextmanager
def same_project() -> Iterator[None]:
    """Looks for the project and reads its settings once, not at each use."""
    global _found
    before, _found = _found, project()
    try:
        yield
    finally:
        _found = before


def project() -> Project:
    return _bound[0] if _bound else _found or Project.find()


def services() -> Services:
    # A process that user code forked must not share its parent's socket.
    if _bound and _bound[2] == os.getpid():
        return _bound[1]
    return _direct(project(), os.getpid())


@cache
def _direct(project: Project, pid: int) -> Services:
    from nbflow.store.database import Database
    from nbflow.store.services import StoreServices

    return StoreServices(Database(project))
