"""When a cron line is due, in local time."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from neta.base.errors import Refused
from neta.base.text import one_line

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def times(line: str, after: float) -> Iterator[float]:
    """The moments later than `after` at which the line is due."""
    fields = NICKNAMES.get(line.strip().lower(), line).split()
    try:
        if len(fields) != 5:
            raise CronSimError("wrong number of fields")
        moments = CronSim(" ".join(fields), datetime.fromtimestamp(after, _zone()))
    except (CronSimError, ValueError, OverflowError) as error:
        raise Refused(
            f"'{one_line(line, 60)}' is not a cron line ({str(error).lower()}). Give minute, hour, day, month and "
            "weekday, as in 30 9 * * 1-5, or one of @hourly, @daily, @weekly and @monthly."
        ) from error
    # In the hour that the clocks repeat, a later wall time can be an earlier moment.
    return (stamp for moment in moments if (stamp := moment.timestamp()) > after)


def shown(moment: float) -> str:
    return datetime.fromtimestamp(moment, _zone()).strftime("%a %Y-%m-%d %H:%M")


def _zone() -> tzinfo:
    """With its rules for summer time, which `astimezone` alone does not carry."""
    try:
        if name := os.environ.get("TZ", "").lstrip(":"):
            return ZoneInfo(name)
        with open("/etc/localtime", "rb") as file:
            return ZoneInfo.from_file(file)
    except (OSError, ValueError, KeyError):
        return datetime.now().astimezone().tzinfo or UTC
