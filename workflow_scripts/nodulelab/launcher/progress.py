"""How far a run has come, and how long the rest may take."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from nodulelab.guards.errors import counted
from nodulelab.launcher.stages import in_order, stage_of
from nodulelab.runtime import logs

# A job's log times it from the end of its imports.
START_UP_S = 3
# Jobs that differ only in these do the same work on like shares of the data.
SHARES = ("shard", "repeat", "fold")
NAMED = ("cohort", "study", "network", "model")
BAR = 20


@dataclass(eq=False)
class Job:
    rule: str
    wildcards: Mapping[str, str]
    log: Path
    threads: int = 1
    started: float | None = None
    ended: float | None = None
    failed: bool = False
    earlier_s: float | None = field(init=False)

    def __post_init__(self) -> None:
        self.earlier_s = logs.seconds(self.log)

    @property
    def stage(self) -> str:
        return stage_of(self.rule)

    @property
    def subject(self) -> tuple[str, ...]:
        return tuple(value for name, value in self.wildcards.items() if name not in SHARES)

    @property
    def title(self) -> str:
        return " ".join(self.wildcards[name] for name in NAMED if name in self.wildcards)

    @property
    def running(self) -> bool:
        return self.started is not None and self.ended is None and not self.failed

    def measured_s(self) -> float | None:
        """Its whole time: as it was, or from the epochs or fits that it has logged so far."""
        if self.started is None or self.failed:
            return None
        if self.ended is not None:
            return self.ended - self.started
        share, when = logs.share_done(self.log, self.started)
        return START_UP_S + max(0, when - self.started - START_UP_S) / share if share else None

    def share(self) -> float:
        if self.running and self.started is not None:
            return logs.share_done(self.log, self.started)[0]
        return float(self.ended is not None)


class Left(NamedTuple):
    """`is_floor` where some job is of a kind that has never been timed."""

    seconds: float
    is_floor: bool

    def __str__(self) -> str:
        step = 5 if self.seconds < 60 else 60
        return f"{'at least' if self.is_floor else 'about'} {duration(max(1, round(self.seconds / step)) * step)} left"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "min"), (0 if hours else rest, "s")]
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount) or "0 s"


class Progress:
    def __init__(self, began: float) -> None:
        self.began = began
        self.jobs: list[Job] = []
        # The most threads that were ever at work together, which is also right on a cluster.
        self.slots = 1

    def start(self, job: Job, now: float) -> None:
        job.started, job.failed = now, False
        self.slots = max(self.slots, sum(each.threads for each in self.jobs if each.running))

    def by_stage(self) -> dict[str, list[Job]]:
        found: dict[str, list[Job]] = {stage: [] for stage in in_order(job.stage for job in self.jobs)}
        for job in self.jobs:
            found[job.stage].append(job)
        return found

    def _expected(self) -> dict[Job, float | None]:
        """From the best witness: the job itself, its like in this run, its last run, or any job of its rule."""
        measured = {job: seconds for job in self.jobs if (seconds := job.measured_s()) is not None}

        def means(key: Callable[[Job], object]) -> dict[object, float]:
            groups = defaultdict(list)
            for job, seconds in measured.items():
                groups[key(job)].append(seconds)
            return {name: fmean(values) for name, values in groups.items()}

        alike, of_rule = means(lambda job: (job.rule, job.subject)), means(lambda job: job.rule)
        return {
            job: measured.get(job)
            or alike.get((job.rule, job.subject))
            or (of_rule.get(job.rule) if job.earlier_s is None else job.earlier_s + START_UP_S)
            for job in self.jobs
        }

    def _left(self, jobs: Iterable[Job], expected: Mapping[Job, float | None], now: float) -> Left:
        work, longest, is_floor = 0.0, 0.0, False
        for job in (job for job in jobs if job.ended is None):
            whole, spent = expected[job], now - job.started if job.running and job.started is not None else 0
            rest = max((whole or START_UP_S) - spent, 1)
            work, longest = work + rest * min(job.threads, self.slots), max(longest, rest)
            is_floor |= whole is None or spent > 1.5 * whole
        return Left(max(work / self.slots, longest), is_floor)

    def left(self, now: float) -> Left:
        return self._left(self.jobs, self._expected(), now)

    def summary(self, now: float) -> str:
        done = sum(job.ended is not None for job in self.jobs)
        return f"{done:,} of {counted(len(self.jobs), 'job')} in {duration(now - self.began)}; {self.left(now)}"

    def rows(self, now: float) -> list[str]:
        """A line for each stage."""
        expected, rows = self._expected(), []
        for stage, jobs in self.by_stage().items():
            done = sum(job.ended is not None for job in jobs)
            filled = int(BAR * fmean(job.share() for job in jobs))
            if any(job.failed for job in jobs):
                state = "failed"
            elif done == len(jobs):
                state = "done"
            elif running := [job for job in jobs if job.running]:
                left = self._left(jobs, expected, now)
                state = f"{running[0].title}{'' if left.is_floor else f', {left}'}"
            else:
                state = ""
            rows.append(f"  {stage:<12}{'█' * filled:·<{BAR}} {f'{done}/{len(jobs)}':>7}  {state}".rstrip())
        return rows
