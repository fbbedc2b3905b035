"""What each tenant has used today and this month, in UTC.

Each worker counts for itself and writes its running totals to the store under a name of its own, so a write
can be repeated safely. A tenant's use is the sum of the other workers' stored totals and this one's live one.
"""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from beaver_proxy.billing.store import Sheet

if TYPE_CHECKING:
    from beaver_proxy.policy import Quota

DAY = 86400


class Period(NamedTuple):
    unit: str
    name: str
    end: float


@lru_cache(4)
def _periods(day: int) -> tuple[Period, Period]:
    today = datetime.fromtimestamp(day * DAY, UTC)
    next_month = (today.replace(day=1) + timedelta(days=32)).replace(day=1)
    return Period("day", f"{today:%Y-%m-%d}", (day + 1) * DAY), Period(
        "month", f"{today:%Y-%m}", next_month.timestamp()
    )


def periods(now: float) -> tuple[Period, Period]:
    return _periods(int(now // DAY))


@dataclass(frozen=True, slots=True)
class Standing:
    """A tenant's use of one of its limits."""

    name: str
    """As in the policy: `tokens_per_day`, `usd_per_month` and so on."""
    used: float
    limit: float
    resets: float


class OverQuota(Exception):
    """The message is for the caller. `resets_at` is in ISO 8601, and `retry_after` in seconds."""

    def __init__(self, standing: Standing, now: float) -> None:
        self.resets_at = f"{datetime.fromtimestamp(standing.resets, UTC):%Y-%m-%dT%H:%M:%SZ}"
        self.retry_after = int(standing.resets - now) + 1
        limit = f"{standing.name}: {standing.limit:,.15g}"
        super().__init__(f"You have used your quota ({limit}). It resets at {self.resets_at}.")


class Counts:
    def __init__(self) -> None:
        self._worker = secrets.token_hex(6)
        self._totals: dict[tuple[str, Period], list[float]] = {}
        self._unwritten: set[tuple[str, Period]] = set()

    def add(self, tenant: str, when: float, tokens: float, usd: float) -> None:
        for period in periods(when):
            total = self._totals.setdefault((tenant, period), [0, 0])
            total[0] += tokens
            total[1] += usd
            self._unwritten.add((tenant, period))

    def drain(self, now: float) -> list[Sheet]:
        """The totals that have changed since the last call, or since a write failed."""
        self._totals = {key: total for key, total in self._totals.items() if key[1].end + DAY > now}
        changed, self._unwritten = self._unwritten & self._totals.keys(), set()
        return [
            Sheet(_sheet(tenant, period), self._cells(tenant, period), period.end + DAY - now, add=False)
            for tenant, period in changed
        ]

    def write_failed(self) -> None:
        self._unwritten = set(self._totals)

    def sheets(self, tenant: str, now: float) -> list[str]:
        return [_sheet(tenant, period) for period in periods(now)]

    def standings(
        self, tenant: str, quota: "Quota", now: float, stored: Sequence[Mapping[str, float]]
    ) -> Iterator[Standing]:
        """`stored` holds the cells of `sheets(tenant, now)`."""
        for period, cells in zip(periods(now), stored, strict=True):
            current = {**cells, **self._cells(tenant, period)}
            for unit in ("tokens", "usd"):
                name = f"{unit}_per_{period.unit}"
                if (limit := getattr(quota, name)) is not None:
                    used = sum(value for cell, value in current.items() if cell.startswith(unit))
                    yield Standing(name, used, limit, period.end)

    def _cells(self, tenant: str, period: Period) -> dict[str, float]:
        tokens, usd = self._totals.get((tenant, period), (0, 0))
        return {f"tokens:{self._worker}": tokens, f"usd:{self._worker}": usd}


def _sheet(tenant: str, period: Period) -> str:
    return f"quota:{period.name}:{tenant}"
