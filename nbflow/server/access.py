"""Who may do what, and how a refusal is reported. Light, since Jupyter imports it as it starts."""

from enum import IntEnum
from http import HTTPStatus

from nbflow.model.errors import Conflict, InputError, NbflowError, NotFound, StoreError


class Role(IntEnum):
    """Each may do all that the ones before it may."""

    VIEWER = 1  # Reads DAGs, runs, logs and XComs.
    USER = 2  # Starts, stops and changes runs.
    OP = 3  # Also variables, connections and pools.
    ADMIN = 4  # Also the scheduler, and which files run.


class Forbidden(NbflowError):
    pass


class Unauthorized(NbflowError):
    pass


class Throttled(NbflowError):
    pass


def require_role(role: Role, least: Role) -> None:
    if role < least:
        raise Forbidden(f"This needs the role {least.name.lower()}; yours is {role.name.lower()}.")


_STATUSES = (
    (Unauthorized, HTTPStatus.UNAUTHORIZED),
    (Throttled, HTTPStatus.TOO_MANY_REQUESTS),
    (Forbidden, HTTPStatus.FORBIDDEN),
    (NotFound, HTTPStatus.NOT_FOUND),
    (Conflict, HTTPStatus.CONFLICT),
    (InputError, HTTPStatus.BAD_REQUEST),
    (StoreError, HTTPStatus.SERVICE_UNAVAILABLE),
)


def status_of(error: NbflowError) -> HTTPStatus:
    statuses = (status for kind, status in _STATUSES if isinstance(error, kind))
    return next(statuses, HTTPStatus.UNPROCESSABLE_ENTITY)
