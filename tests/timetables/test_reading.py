"""Schedules, zones and dates, as people type them."""

from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pendulum
import pytest
from dateutil import tz

from nbflow.model.errors import InputError
from nbflow.model.schedule import AssetCondition, Continuous, Cron, Every, Once, Schedule
from nbflow.model.timetables import (
    describe,
    parse_duration,
    parse_moment,
    parse_ticks,
    parse_zone,
    zone_name,
)

SPELLINGS = {
    Cron(("0 8 * * 1-5",)): [
        "0 8 * * 1-5",
        " 0  8\t* * 1-5\r\n",
        "'0 8 * * 1-5'",
        "0\N{NO-BREAK SPACE}8 * * 1\N{EN DASH}5",
        "Weekdays at 8am",
        "every weekday at 08:00",
        "Monday to Friday 8:00",
    ],
    Cron(("0 0 * * *",)): ["@daily", "@Daily", "daily", "every day at midnight", "at 12am"],
    Cron(("30 17 * * 1,5",)): ["30 17 * * 1, 5", "mondays and fridays at 5:30 PM"],
    Cron(("0 9 * * mon",)): ["0 9 * * Monday"],
    Every(900): ["15m", "15 Minutes", "every 15 min", "@every 15m", "PT15M", "0:15:00", "0.25h"],
    Every(5400): ["1h30m", "every 1 hour and 30 minutes"],
    Every(86_400): ["every day", "1d", "P1D", "1 day, 0:00:00"],
    Every(months=3): ["every 3 months", "P3M", "every quarter"],
    Once(): ["@once", "ONCE"],
    Continuous(): ["@continuous"],
    None: [None, "", "None", "manual"],
}


@pytest.mark.parametrize(("text", "ticks"), [(t, k) for k, all in SPELLINGS.items() for t in all])
def test_schedule_spellings(text, ticks):
    assert parse_ticks(text) == ticks


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("61 * * * *", "the minute can't be '61'"),
        ("0 25 * * *", "the hour can't be '25'"),
        ("0 0 * 13 *", "the month can't be '13'"),
        ("*/0 * * * *", "the minute can't be"),
        ("0 R * * *", "the hour can't be 'R'"),
        ("0 8 * *", "has 4 fields"),
        ("0 0 31 2 *", "never comes round"),
        ("@dialy", "Did you mean '@daily'"),
        ("15", "Give it a unit"),
        ("every 0 minutes", "too frequent"),
        ("-5m", "isn't a schedule"),
        ("daily at 25:00", "isn't a schedule"),
        ("every other blue moon", "isn't a schedule"),
        ("9" * 400 + "years", "isn't a schedule"),
        ("* " * 100_000, "can't be longer"),
    ],
    ids=lambda text: text[:24],
)
def test_bad_schedules_name_the_fault(text, said):
    with pytest.raises(InputError, match=said):
        parse_ticks(text)


def test_durations():
    assert [parse_duration(text) for text in (90, " 90 ", "1m30s", "1.5 Minutes")] == [90] * 4
    for text in ("soon", -1, "nan", "1 month", True):
        with pytest.raises(InputError, match="isn't a length of time"):
            parse_duration(text)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (" europe/MADRID ", "Europe/Madrid"),
        ("America/New York", "America/New_York"),
        ("sydney", "Australia/Sydney"),
        ("utc", "UTC"),
        ("UTC+2", "+02:00"),
        ("-0330", "-03:30"),
        ("+00:00", "UTC"),
    ],
)
def test_zone_spellings(text, name):
    assert parse_zone(text) == name


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Europe/Madird", "Did you mean 'Europe/Madrid'"),
        ("PST", "Did you mean 'America/Los_Angeles'"),
        ("+25:00", "no time zone"),
        ("../../etc/passwd", "no time zone"),
        ("", "no time zone"),
    ],
)
def test_bad_zones(text, said):
    with pytest.raises(InputError, match=said):
        parse_zone(text)


def test_zone_objects_keep_their_names():
    zones = [make("Europe/Madrid") for make in (ZoneInfo, pendulum.timezone, tz.gettz)]
    assert {zone_name(zone) for zone in zones} == {"Europe/Madrid"}
    assert zone_name(timezone(-timedelta(hours=3, minutes=30))) == "-03:30"
    assert {zone_name(zone) for zone in (None, UTC, pendulum.UTC)} == {"UTC"}


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-15",
        " 20240315 ",
        "2024/3/15",
        "15/03/2024",
        "3/15/2024",
        "15.03.2024",
        "15 March 2024",
        "Mar 15th, 2024",
        "2024-03-14t23:00:00z",
        "2024-03-14 23:00 UTC",
        "2024-03-15 01:00 UTC+2",
        "Today",
        date(2024, 3, 15),
    ],
)
def test_date_spellings(text):
    now = datetime(2024, 3, 14, 23, 30, tzinfo=UTC)
    assert parse_moment(text, "Europe/Madrid", now) == datetime(2024, 3, 14, 23, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("03/04/2024", "could be March 4 or April 3"),
        ("15/03/24", "four-digit year"),
        ("March 2024", "needs a day"),
        ("08:00", "needs a day"),
        ("2024-02-30", "isn't a date"),
        ("2024-15-03", "isn't a date"),
        ("2024-03-15 08:00 CST", "several time zones"),
        ("0001-01-01", "out of range"),
        ("", "isn't a date"),
    ],
)
def test_unclear_dates_are_refused(text, said):
    with pytest.raises(InputError, match=said):
        parse_moment(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0 8 * * 1-5", "At 08:00, Monday through Friday (Asia/Tokyo)"),
        ("@daily", "At 00:00 every day (Asia/Tokyo)"),
        ("0 0 13 * 5", "At 00:00, on day 13 of the month, or at 00:00, on Friday (Asia/Tokyo)"),
        ("90m", "Every 1 hour 30 minutes"),
        ("1h", "Every hour"),
        (None, "Only when triggered"),
    ],
)
def test_schedules_in_words(text, words):
    assert describe(Schedule(parse_ticks(text), timezone="Asia/Tokyo")) == words


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("* * * * *", "every minute"),
        ("0 * * * *", "every hour"),
        ("0 */2 * * *", "every 2 hours"),
        ("15 */6 * * *", "at 15 minutes past the hour, every 6 hours"),
        ("5/15 * * * *", "every 15 minutes from 5"),
        ("30,0 8,17 * * *", "at 08:00, 08:30, 17:00 and 17:30"),
        ("*/15 9-17 * * *", "every 15 minutes, between 09:00 and 17:59"),
        ("0 8 ? * sun,1-3,6", "at 08:00, on Sunday, Monday through Wednesday and Saturday"),
        ("0 8 * * 0", "at 08:00, on Sunday"),
        ("0 8 */1 * 1", "at 08:00 every day"),
        ("0 8 1 * */1", "at 08:00 every day"),
        ("0 8 * * 1#2", "at 08:00, on the second Monday of the month"),
        ("0 8 * * L5", "at 08:00, on the last Friday of the month"),
        ("0 0 L jan-3 *", "at 00:00, on the last day of the month, only in January through March"),
        ("0 0 15W * *", "at 00:00, on the weekday nearest day 15 of the month"),
        ("0 0 1,15 */3 *", "at 00:00, on day 1 and 15 of the month, every 3 months"),
        ("* * * * * */10", "every 10 seconds"),
        ("0 8 * * * 30 2030", "at 08:00:30, only in 2030"),
    ],
)
def test_cron_lines_in_words(line, words):
    assert (
        describe(Schedule(parse_ticks(line), timezone="UTC"))
        == f"{words[0].upper()}{words[1:]} (UTC)"
    )


def test_asset_conditions_in_words():
    condition = AssetCondition("all", ("a",), (AssetCondition("any", ("b", "c")),))
    assert describe(Schedule(assets=condition)) == "When a and (b or c) is updated"
