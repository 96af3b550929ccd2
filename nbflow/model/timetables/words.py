"""Schedules in plain words."""

from nbflow.model.schedule import AssetCondition, Continuous, Cron, Every, Listed, Once, Schedule
from nbflow.model.timetables.cron_words import in_words

_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60}


def describe(schedule: Schedule) -> str:
    """Such as `At 08:00, Monday through Friday (Europe/Madrid)`."""
    parts = [_ticks(schedule)] if schedule.ticks else []
    if schedule.assets:
        parts.append(f"when {_condition(schedule.assets)} is updated")
    text = ", or ".join(parts) or "only when triggered"
    return text[0].upper() + text[1:]


def describe_duration(seconds: float) -> str:
    """Such as `1 hour 30 minutes`."""
    parts = []
    for unit, size in _UNITS.items():
        count, seconds = divmod(seconds, size)
        if count:
            parts.append(_counted(count, unit))
    return " ".join([*parts, _counted(seconds, "second")] if seconds or not parts else parts)


def _ticks(schedule: Schedule) -> str:
    match schedule.ticks:
        case Cron(expressions=lines):
            return f"{', or '.join(map(in_words, lines))} ({schedule.timezone})"
        case Every(seconds=seconds, months=months):
            parts = [_counted(months, "month")] if months else []
            parts += [describe_duration(seconds)] if seconds else []
            length = " ".join(parts)
            return f"every {length.removeprefix('1 ') if length.count(' ') == 1 else length}"
        case Once():
            return "once"
        case Continuous():
            return "again as soon as a run ends"
        case Listed(runs=runs, complete=True) if not schedule.text:
            return f"on {_counted(len(runs), 'listed date')}"
        case _:
            return schedule.text or "by its own timetable"


def _condition(condition: AssetCondition) -> str:
    parts = [*condition.assets, *(f"({_condition(part)})" for part in condition.parts)]
    return (" and " if condition.mode == "all" else " or ").join(parts)


def _counted(count: float, unit: str) -> str:
    return f"{count:g} {unit}{'' if count == 1 else 's'}"
