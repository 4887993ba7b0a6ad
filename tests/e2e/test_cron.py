"""`runfleet schedule list`, and what is refused at load. Nothing here needs a server."""

import json
import random
import zoneinfo
from datetime import UTC, datetime, timedelta

import pytest
from harness import BIN, dead_address, host_flags, rows, run, runfleet, schema, write_unit

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
# Among them: a change by half an hour and by two, at midnight, and a summer that lies in winter.
ZONES = [
    *("Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Antarctica/Troll"),
    *("America/Santiago", "America/Havana", "America/Nuuk", "Europe/Dublin", "Pacific/Chatham"),
    *("Africa/Casablanca", "Asia/Jerusalem"),
]


def listed(schedules, after, count):
    """Gives the ticks of each schedule."""
    schema("schedules").validate(schedules)
    flags = f"--schedules={json.dumps(schedules)}", f"--after={after:%FT%T}", f"--count={count}"
    ticks = {name: [] for name in schedules}
    for row in rows(runfleet("schedule", "list", *flags).stdout):
        tick = datetime.fromisoformat(row["tick"])
        assert row["local"] == tick.astimezone(zoneinfo.ZoneInfo(row["zone"])).isoformat()
        assert row["run_id"] == f"{row['name']}@{row['tick']}"
        ticks[row["name"]].append(tick)
    return ticks


def schedule(cron, zone):
    return {"cron": cron, "zone": zone, "request": {"unit": "any"}}


def changes_in(zone, year):
    days = [datetime(year, 1, 1, tzinfo=UTC) + n * DAY for n in range(365)]
    return [
        day
        for day in days
        if day.astimezone(zone).utcoffset() != (day + DAY).astimezone(zone).utcoffset()
    ]


def expected_ticks(minutes, hours, zone, after, until):
    """With fold=0, zoneinfo takes the first of two equal times, and reads a time that does not
    exist with the offset from before the change."""
    midnight = datetime(after.year, after.month, after.day) - DAY
    ticks = set()
    for day in range((until - after).days + 4):
        for hour in hours:
            for minute in minutes:
                wall = midnight + timedelta(days=day, hours=hour, minutes=minute)
                first, second = (wall.replace(tzinfo=zone, fold=n).astimezone(UTC) for n in (0, 1))
                ticks.add(first)
                moved = {(each + (second - first) // MINUTE) % 60 for each in minutes}
                if second > first and len(hours) == 24 and moved == set(minutes):
                    ticks.add(second)
    return sorted(tick for tick in ticks if after < tick <= until)


def some_field(chance, size, usual):
    first, step = chance.randrange(size // 4), chance.choice(usual)
    values = sorted(chance.sample(range(size // 2), 3))
    return chance.choice(
        [
            (f"*/{step}", range(0, size, step)),
            (f"{first}-{size - 2}/{step}", range(first, size - 1, step)),
            (",".join(map(str, values)), values),
            (str(first), [first]),
        ]
    )


@pytest.mark.parametrize("name", ZONES)
def test_ticks_around_a_change_of_the_clocks_are_those_of_zoneinfo(name):
    chance, zone = random.Random(name), zoneinfo.ZoneInfo(name)
    # A zone's file lists the changes up to 2037, and has a rule for later ones.
    changes = changes_in(zone, chance.randrange(2026, 2037)) + changes_in(zone, 2050)
    assert len(changes) >= 4
    for change in changes:
        fields = [
            (some_field(chance, 60, (15, 20, 30)), some_field(chance, 24, (1, 1, 2)))
            for _ in range(12)
        ]
        fields += [(("30", [30]), ("2", [2])), (("0", [0]), ("*", range(24)))]
        fields += [(("*/15", range(0, 60, 15)), ("*", range(24)))]
        schedules = {
            f"s{n}": schedule(f"{minute[0]} {hour[0]} * * *", name)
            for n, (minute, hour) in enumerate(fields)
        }
        after, until = change - chance.randrange(600) * MINUTE, change + 1.5 * DAY
        found = listed(schedules, after, 200)
        for n, (minute, hour) in enumerate(fields):
            ticks = [tick for tick in found[f"s{n}"] if tick <= until]
            assert ticks == expected_ticks(minute[1], hour[1], zone, after, until), schedules[
                f"s{n}"
            ]

        nightly, _, quarterly = list(found.values())[-3:]
        days = [tick.astimezone(zone).date() for tick in nightly[:5]]
        assert days == [days[0] + n * DAY for n in range(5)]
        assert quarterly == [quarterly[0] + 15 * n * MINUTE for n in range(200)]


def test_every_zone_of_the_system_is_read():
    names = sorted(zoneinfo.available_timezones() - {"localtime"})
    after = datetime(2036, 12, 15, tzinfo=UTC)
    months = [(2037 + n // 12, n % 12 + 1) for n in range(24)]
    assert len(names) > 300
    for start in range(0, len(names), 256):
        part = names[start : start + 256]
        found = listed({f"s{n}": schedule("30 2 1 * *", z) for n, z in enumerate(part)}, after, 24)
        for name, ticks in zip(part, found.values(), strict=True):
            zone = zoneinfo.ZoneInfo(name)
            assert ticks == [
                datetime(*each, 1, 2, 30, tzinfo=zone).astimezone(UTC) for each in months
            ]


SOUND = {"cron": "@daily", "request": {"unit": "report"}}
TOPICS = "--topics={orders: {unit: report, start: latest}}"


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"cron": "0 25 * * *"}, '/cron: "0 25 * * *": the hour must be from 0 to 23'),
        ({"cron": "0 0 30 2 *"}, '/cron: "0 0 30 2 *": it would never fire'),
        ({"cron": None}, "/cron"),
        ({"zone": "Europe/Berlim"}, '/zone: /usr/share/zoneinfo has no zone "Europe/Berlim"'),
        ({"zone": "Europe"}, "/zone: /usr/share/zoneinfo has no zone"),
        ({"zone": "Europe/../UTC"}, "/zone: /usr/share/zoneinfo has no zone"),
        ({"zone": "leapseconds"}, "/zone: /usr/share/zoneinfo/leapseconds cannot serve"),
        ({"topic": "typo"}, '/topic: the fleet does not serve "typo"'),
        ({"topic": "orders", "request": {"unit": "x"}}, "/request/unit: orders is bound to the"),
        ({"request": {}}, "/request: a request needs exactly one of"),
        ({"request": {"unit": "report", "inputs": {}}}, "/request: "),
        ({"request": {"unit": "report", "run_id": "a"}}, "/request/run_id: each tick has its own"),
        ({"request": {"unit": "report", "input": {"a": "a" * 70_000}}}, "/request: it has 70"),
        ({"overlap": "never"}, "/overlap"),
        ({"timezone": "UTC"}, "/timezone"),
    ],
)
def test_a_wrong_schedule_is_refused_with_its_place(fault, complaint):
    flag = "--schedules=" + json.dumps({"fine": SOUND, "nightly": {**SOUND, **fault}})
    done = runfleet("schedule", "list", flag, TOPICS, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"schedules/nightly{complaint}" in done.stderr


@pytest.mark.parametrize(
    ("schedules", "complaint"),
    [
        ({"a b": SOUND}, 'the name "a b"'),
        ({f"s{n}": SOUND for n in range(257)}, "up to 256 names"),
        ({"a": {**SOUND, "request": {"unit": "typo"}}}, "schedules/a/request: every tick would"),
        ({"a": {**SOUND, "request": {"exec": {"shell": "true"}}}}, "schedules/a/request: every"),
    ],
)
def test_a_worker_does_not_start_with_a_schedule_that_cannot_run(tmp_path, schedules, complaint):
    write_unit(tmp_path / "units", "report", ["cat"])
    runfleet("keygen", tmp_path / "key")
    with dead_address() as address:
        done = run(
            *(BIN / "runfleet-worker", *host_flags(), f"--schedules={json.dumps(schedules)}"),
            *(f"--units={tmp_path}/units", f"--audit-key={tmp_path}/key", f"--brokers={address}"),
            *(f"--redis-url=redis://{address}", f"--state-dir={tmp_path}/state"),
            check=False,
        )
    assert done.returncode == 2 and complaint in done.stderr, done.stderr
