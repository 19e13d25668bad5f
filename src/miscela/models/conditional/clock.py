"""How the times of a chain's rows become its steps."""

from typing import NamedTuple, Self

import numpy as np

from miscela.arrays import Floats, Integers, Mask
from miscela.errors import InputError
from miscela.fields import Fields
from miscela.models.predictors import Observations, Predictors
from miscela.words import short

_REGULAR, _MOSTLY = 0.8, 0.4  # shares of the intervals that are one step
_ATTENDED = 1 / 3  # of the subjects who are there both before and after a wave
_LONGEST_WAIT, _MOST_WAITING = 100, 2_000_000  # steps without a row: for one gap, and for all


class Timeline(NamedTuple):
    """Rows by subject and then by time."""

    order: Integers
    times: Floats
    begins: Mask
    """Which of them begin a chain."""

    @classmethod
    def of(cls, predictors: Predictors, rows: Observations) -> Self:
        """Every row needs a time of its own."""
        assert predictors.time
        name, times = short(predictors.time), predictors.values(rows, predictors.time)
        for row in np.flatnonzero(np.isnan(times))[:1]:
            raise InputError(
                f"Row {row} (from 0) has no known {name}, so it has no place in time. Fill it in, "
                "with a number or a date."
            )
        subjects, names = rows.units
        chains = subjects * bool(names)
        order = np.lexsort((times, chains))
        times, begins = times[order], np.diff(chains[order], prepend=-1) != 0
        for at in np.flatnonzero((np.diff(times) == 0) & ~begins[1:])[:1]:
            whose = f" of subject {short(names[subjects[order[at]]])}" if names else ""
            raise InputError(
                f"Rows {order[at]} and {order[at + 1]} (from 0){whose} have the same {name}, so "
                "their order is unknown. "
                f"Keep one of them{'' if names else ', or name the --subject'}."
            )
        return cls(order, times, begins)


class Clock(NamedTuple):
    """With neither an interval nor waves, each row is one step."""

    origin: float
    interval: float | None = None
    """The time that a step takes."""
    waves: Floats | None = None
    """The times at which the steps begin, if they are uneven and the subjects share them."""

    @classmethod
    def of(cls, predictors: Predictors, timeline: Timeline) -> Self:
        _, times, begins = timeline
        gaps, waves = np.diff(times)[~begins[1:]], _shared_waves(times, begins)
        # Dates skip the days on which there was nothing to record, as markets do at weekends.
        is_counted = not (predictors.calendars or predictors.categories(predictors.time or ""))
        if len(gaps) and is_counted:
            steps = gaps / gaps.min()
            is_regular = np.mean(steps < 1.5) >= (_MOSTLY if waves is None else _REGULAR)
            # Months written as 199012 and 199101 would skip far more steps than they take.
            if (
                is_regular
                and steps.mean() < 1 / _MOSTLY
                and np.allclose(steps, steps.round(), 0, 0.01)
            ):
                return cls(float(times.min()), float(gaps.min()))
        return cls(float(times.min()), None, waves)

    def waits(self, timeline: Timeline) -> Integers:
        """The steps without a row that come before each, as `Chains.of` takes them."""
        _, times, begins = timeline
        skipped = np.zeros(len(times))
        if self.interval:
            skipped[1:] = np.rint(np.diff(times) / self.interval) - 1
        elif self.waves is not None:
            skipped[1:] = np.diff(self.waves.searchsorted(times, "right")) - 1
        skipped[begins] = 0
        longest = max(_LONGEST_WAIT, _MOST_WAITING // max(int(np.sum(skipped > 0)), 1))
        return skipped.clip(0, longest).astype(np.intp)

    def times(self, steps: Integers) -> Floats:
        return (
            self.origin + steps * (self.interval or 1.0)
            if self.waves is None
            else self.waves[steps]
        )

    def sentence(self, name: str) -> str:
        if self.waves is None and not self.interval:
            return f"Each row is one step, in the order of {short(name)}."
        step = (
            f"{self.interval:g} in"
            if self.waves is None
            else f"one of {len(self.waves):,} waves in"
        )
        return f"A step is {step} {short(name)}, and the chain moves on through a skipped one."

    @classmethod
    def decode(cls, fields: Fields) -> Self:
        interval = None if fields.is_null("interval") else float(fields.positive("interval"))
        waves = None if fields.is_null("waves") else np.unique(fields.numbers("waves", None))
        return cls(float(fields.numbers("origin")), interval, waves)


def _shared_waves(times: Floats, begins: Mask) -> Floats | None:
    """A wave runs on until some subject is seen again. One that few attend is theirs alone."""
    distinct, places = np.unique(times, return_inverse=True)
    longest = np.bincount(np.cumsum(begins)).max()
    if begins.sum() < 2 or len(distinct) > max(2 * longest, len(times) / 3):
        return None
    before, starts = np.full(len(distinct), -1), [0]
    np.maximum.at(before, places[1:][~begins[1:]], places[:-1][~begins[1:]])
    for at, latest in enumerate(before.tolist()):
        starts += [at] * (latest >= starts[-1])
    waves, size = np.searchsorted(starts, places, "right") - 1, len(starts) + 1
    changes = np.bincount(waves[begins], None, size) - np.bincount(
        waves[np.roll(begins, -1)] + 1, None, size
    )
    return np.asarray(distinct[starts][np.bincount(waves) >= _ATTENDED * changes.cumsum()[:-1]])
