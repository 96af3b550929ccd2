"""Dates in and out of the API."""

from datetime import datetime

from nbflow.client.search import Bounds
from nbflow.model.timetables import parse_moment

Moment = str | None


def shown(moment: datetime | None) -> Moment:
    """With +00:00 for UTC, as Airflow writes it."""
    return moment.isoformat() if moment else None


def seconds_between(start: datetime | None, end: datetime | None) -> float | None:
    return (end - start).total_seconds() if start and end else None


def read(text: Moment) -> datetime | None:
    return None if text is None else parse_moment(text)


def bounds(query: object, **columns: str) -> dict[str, Bounds]:
    """From the query's `NAME_gte` and `NAME_lte`, for each column that is given a NAME."""
    return {
        column: (read(getattr(query, f"{name}_gte")), read(getattr(query, f"{name}_lte")))
        for column, name in columns.items()
    }
