"""What a change does to each queue and engine, and how far that can be believed."""

from collections.abc import Sequence
from dataclasses import dataclass

from tailgate_analysis.stats import Floats
from tailgate_analysis.text import counted, listed, show_value
from tailgate_analysis.whatif.engines import Engines
from tailgate_analysis.whatif.queues import Queues
from tailgate_budgets import TailgateError

CHECKED_UP_TO = 0.7  # the utilisation


@dataclass(frozen=True)
class QueueChange:
    step: str
    slots: int  # of a typical process
    slots_after: int
    utilisation: float
    utilisation_after: float
    mean_wait_ms: float
    mean_wait_after_ms: float
    misfit: float  # the share of the recorded waiting that the model does not give back

    has_known_capacity = True

    @property
    def words(self) -> str:
        return (
            f"The wait in {self.step} is run again with {counted(self.slots_after, 'slot')}"
            f"{f' in place of {self.slots}' * (self.slots != self.slots_after)}, first come first "
            f"served: {self.utilisation:.0%} busy now, {self.utilisation_after:.0%} after. That "
            f"model gives back {1 - self.misfit:.0%} of the recorded waiting. A slot is held "
            "as long however many are in use."
        )


@dataclass(frozen=True)
class EngineChange:
    step: str
    slots: int | None  # unknown if the batch was never full
    slots_after: int | None
    utilisation: float
    utilisation_after: float
    running: float  # calls, as a call finds it on average
    running_after: float
    fewest_running: int  # these two are the range that was seen
    most_running: int
    token_ms_at_fewest: float
    token_ms_at_most: float
    beyond: float  # the share of calls that would run outside that range
    misfit: float

    @property
    def has_known_capacity(self) -> bool:
        return self.slots_after is not None and self.slots_after <= self.most_running

    @property
    def words(self) -> str:
        limit = (
            f"At most {self.slots_after} run at once."
            if self.slots_after
            else "The batch was never full, so no limit on it is known."
        )
        fastest, slowest = map(show_value, (self.token_ms_at_fewest, self.token_ms_at_most))
        return (
            f"Model calls share a batch, in which a token takes {fastest} with "
            f"{self.fewest_running} running and {slowest} with "
            f"{self.most_running}. On average {self.running:.3g} run now, and "
            f"{self.running_after:.3g} after: {self.utilisation:.0%} busy now, "
            f"{self.utilisation_after:.0%} after. {limit}"
        )


@dataclass(frozen=True)
class Settled:
    times: Floats
    direct: Floats  # with every wait as it was recorded
    queues: list[QueueChange]
    engines: list[EngineChange]

    @property
    def changes(self) -> list[QueueChange | EngineChange]:
        return [*self.queues, *self.engines]

    @property
    def overflow(self) -> QueueChange | EngineChange | None:
        return overflow(self.changes)


def overflow(changes: Sequence[QueueChange | EngineChange]) -> QueueChange | EngineChange | None:
    """The busiest, if it gets more work than it can do."""
    limited = (change for change in changes if change.has_known_capacity)
    busiest = max(limited, key=lambda change: change.utilisation_after, default=None)
    return busiest if busiest and busiest.utilisation_after >= 1 else None


def refuse_unseen(queues: Queues, settled: Settled, most_beyond: float) -> None:
    """Nothing is known of an engine with more or fewer calls running than it has had."""
    advice = "ask about a smaller change, or measure it with `tailgate load`"
    of_engines = {queue.step for queue in queues.modelled if queue.is_of_engine}
    for queue in (change for change in settled.queues if change.step in of_engines):
        drains = queue.slots > 1 and queue.utilisation >= 1 > queue.utilisation_after
        if (grows := queue.slots_after > queue.slots) or drains:
            raise TailgateError(
                f"cannot tell: the engine ran about {counted(queue.slots, 'call')} when it was "
                f"full, and its time per token with {'more' if grows else 'fewer'} is unknown; "
                f"{advice}"
            )
    for engine in settled.engines if not settled.overflow else ():
        if engine.beyond > most_beyond or engine.utilisation_after >= 1:
            calls = "in time all" if engine.beyond <= most_beyond else f"{engine.beyond:.1%} of"
            raise TailgateError(
                f"cannot tell: the engine was seen with {engine.fewest_running} to "
                f"{engine.most_running} calls running, and {calls} calls would run outside that "
                f"range; {advice}"
            )


def caveats(queues: Queues, engines: Engines, settled: Settled, slower: bool) -> list[str]:
    left_out = queues.left_out | engines.left_out
    notes = [f"The knock-on in {step} is left out: {why}." for step, why in left_out.items()]
    if slower and queues.idle:
        notes.append(
            f"The knock-on in {listed(queues.idle)} is left out: hardly anyone waited there, so "
            "its slots are unknown."
        )
    notes += [
        f"Above {CHECKED_UP_TO:.0%} busy, a small error in holding times is a large one in the "
        f"waits of {change.step}; confirm this with `tailgate load`."
        for change in settled.changes
        if round(change.utilisation_after, 2) > CHECKED_UP_TO and not settled.overflow
    ]
    if settled.engines and not settled.overflow and any(it.is_brief for it in engines.modelled):
        notes.append(
            "The recording lasts only a few times as long as one call, so this is for a burst of "
            "the same requests. Under a lasting load the batch would be fuller, and slower."
        )
    return notes
