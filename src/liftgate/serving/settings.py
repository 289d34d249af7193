"""The options of `liftgate serve`."""

from datetime import date, timedelta
from enum import StrEnum

TOKEN_VARIABLE = "LIFTGATE_SERVE_TOKEN"


class QuotaPeriod(StrEnum):
    """What the service takes for one batch. Periods follow UTC, and a week starts on Monday."""

    day = "day"
    week = "week"
    month = "month"

    def start(self, today: date) -> date:
        if self is QuotaPeriod.week:
            return today - timedelta(today.weekday())
        return today.replace(day=1) if self is QuotaPeriod.month else today
