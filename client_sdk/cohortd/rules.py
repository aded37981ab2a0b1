"""Rules that hold for every job of a population."""

from collections.abc import Sequence
from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Window:
    """A span of wall-clock time that recurs each week, such as `Window("22:00", "06:00", "mon-fri")`.

    An `end` that is not after the `start` is on the next day.
    """

    start: str
    end: str
    days: Sequence[str] = ()
    """The days on which it starts, such as ["sat", "sun"] or "mon-fri". Default: every day."""
    time_zone: str = ""
    """An IANA name such as "Europe/Berlin". Default: the client's `time_zone`."""

    def __post_init__(self) -> None:
        days = self.days.split(",") if isinstance(self.days, str) else self.days
        object.__setattr__(self, "days", tuple(days))

    def __str__(self) -> str:
        return " ".join(filter(None, (",".join(self.days), f"{self.start}-{self.end}", self.time_zone)))


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The rules of a population or of one client. Where a client's is None, the population's holds."""

    banned: bool | None = None
    rounds_per_day: int | None = None
    """The most rounds over all jobs, from midnight to midnight in `time_zone`."""
    rest_seconds: float | None = None
    """The least time from the end of one round to the start of the next."""
    capacity: int | None = None
    """How many jobs may hold the client at once."""
    time_zone: str | None = None
    windows: tuple[Window, ...] | None = None
    """If there are any, a round may start only inside one."""
    maintenance: tuple[Window, ...] | None = None
    """No round may start inside one of these."""


RULE_NAMES = tuple(field.name for field in fields(Rules))
WINDOW_LISTS = "windows", "maintenance"


@dataclass(frozen=True)
class PopulationRules:
    """The rules for `everyone`, and those of single clients."""

    everyone: Rules
    clients: dict[str, Rules]
    """One page of the clients that have values of their own, by id as text."""
    next_page_token: str
