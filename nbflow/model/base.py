"""The base of every shared record."""

from datetime import UTC, datetime
from typing import Any, dataclass_transform

import msgspec

Json = Any


@dataclass_transform(frozen_default=True)
class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Immutable, and sent or stored as JSON. Change one with `msgspec.structs.replace`."""


def utcnow() -> datetime:
    return datetime.now(UTC)
