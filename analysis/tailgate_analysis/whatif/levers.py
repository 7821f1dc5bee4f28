"""The changes that can be asked about, read from what the user typed."""

import math
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tailgate_budgets import TailgateError

MOST_LEVERS = 20
_LARGEST_FACTOR = 100
_MOST_OF_A_COUNT = 1_000_000


@dataclass(frozen=True)
class Lever:
    name: str
    step: str | None = None  # as typed, so it may be two steps, or end in `:self`
    value: float = 0
    adds: bool = False  # `value` is a number of further slots

    @property
    def setting(self) -> str | None:
        """Its value as `lever` reads it."""
        return f"{'+' * self.adds}{self.value:.10g}" if KINDS[self.name].read else None

    @property
    def option(self) -> str:
        argument = "=".join(filter(None, (self.step, self.setting)))
        return f"--{self.name} {shlex.quote(argument)}" if argument else f"--{self.name}"

    @property
    def words(self) -> str:
        return KINDS[self.name].words(self)


@dataclass(frozen=True)
class Kind:
    title: str
    example: str  # what follows the option
    words: Callable[[Lever], str]
    read: Callable[[str], float] | None = None
    needs_step: bool = False


def _number(text: str) -> float:
    plain = text.strip().lower().rstrip("x×")
    try:
        return float(plain.removesuffix("%")) / (100 if plain.endswith("%") else 1)
    except ValueError:
        return math.nan


def _factor(text: str) -> float:
    if not 0 < (factor := _number(text)) <= _LARGEST_FACTOR:
        raise ValueError(f"a factor above 0 and up to {_LARGEST_FACTOR}, where 0.5 is half")
    return factor


def _share(text: str) -> float:
    if not 0 < (share := _number(text)) <= 1:
        raise ValueError("a share above 0 and up to 100%")
    return share


def _count(text: str) -> float:
    if not (1 <= (count := _number(text)) <= _MOST_OF_A_COUNT and text.strip(" +").isdecimal()):
        raise ValueError(f"a whole number from 1 to {_MOST_OF_A_COUNT:,}")
    return count


def _scaling(lever: Lever) -> str:
    step = (lever.step or "").removesuffix(":self")
    subject = step if step == lever.step else f"the own time of {step}"
    if lever.value > 1:
        return f"Slow {subject} down, to {lever.value:g} times as long"
    return f"Halve {subject}" if lever.value == 0.5 else f"Scale {subject} by {lever.value:g}"


def _side_by_side(lever: Lever) -> str:
    first, _, second = (lever.step or "").partition(",")
    return f"Run {f'{first} and {second.strip()}' if second else f'the calls of {first}'} together"


def _slots(lever: Lever) -> str:
    slots = f"{lever.value:,.0f} {'more ' * lever.adds}slot{'s' * (lever.value != 1)}"
    return f"Give {lever.step or 'the queue'} {slots}"


KINDS = {
    "scale": Kind("Scale a step", "decode=0.5", _scaling, _factor, needs_step=True),
    "remove": Kind("Remove a step", "rerank", lambda it: f"Remove {it.step}", needs_step=True),
    "parallel": Kind("Run steps together", "embed,auth", _side_by_side, needs_step=True),
    "shorten-output": Kind(
        "Shorten answers",
        "0.5",
        lambda it: f"Cut answers to {it.value:.0%} of their length",
        _share,
    ),
    "max-tokens": Kind(
        "Cap answers", "200", lambda it: f"Cap answers at {it.value:,.0f} tokens", _count
    ),
    "no-reasoning": Kind("Turn reasoning off", "", lambda _: "Turn reasoning off"),
    "cache-hit-rate": Kind(
        "Raise the cache's hit rate",
        "80%",
        lambda it: f"Raise the cache's hit rate to {it.value:.0%}",
        _share,
    ),
    "prefix-hit-rate": Kind(
        "Raise the prefix cache's hit rate",
        "80%",
        lambda it: f"Serve {it.value:.0%} of prompt tokens from the prefix cache",
        _share,
    ),
    "stream": Kind("Stream the answer", "", lambda _: "Stream the answer"),
    "no-cold-starts": Kind("Remove cold starts", "", lambda _: "Remove cold starts"),
    "slots": Kind("Change a queue's slots", "+1", _slots, _count),
    "load": Kind("Change the load", "1.5", lambda it: f"Take {it.value:g} times the load", _factor),
}


def lever(name: str, step: str | None = None, setting: str | None = None) -> Lever:
    if (kind := KINDS.get(name)) is None:
        raise TailgateError(f"there is no lever {name!r}; there are: {', '.join(KINDS)}")
    example = f"as in --{name} {kind.example}"
    if kind.needs_step and not step:
        raise TailgateError(f"--{name} needs a step, {example}")
    try:
        value = kind.read(setting or "") if kind.read else 0
    except ValueError as error:
        given = f", not {setting[:40]!r}" if setting else ""
        raise TailgateError(f"--{name} needs {error}{given}; write it {example}") from None
    adds = name == "slots" and (setting or "").strip().startswith("+")
    return Lever(name, step if kind.needs_step or name == "slots" else None, value, adds)


def typed(name: str, argument: str = "") -> Lever:
    """From what follows the option on a command line."""
    if name in ("scale", "slots") and "=" in argument:
        step, _, setting = argument.rpartition("=")
        return lever(name, step.strip(), setting)
    is_step = name in KINDS and KINDS[name].needs_step
    return lever(name, argument.strip()) if is_step else lever(name, None, argument)


def from_options(**options: object) -> list[Lever]:
    """Each is true, a value as typed, a list of those, or a mapping of steps to values."""
    levers = []
    for key, given in options.items():
        name = key.replace("_", "-")
        if isinstance(given, dict):
            levers += [lever(name, step, str(value)) for step, value in given.items()]
        elif given is not None and given is not False:
            each = given if isinstance(given, list | tuple) else [given]
            levers += [typed(name, "" if one is True else str(one)) for one in each]
    return together(levers)


def together(levers: Iterable[Lever]) -> list[Lever]:
    seen: dict[tuple[str, str | None], Lever] = {}
    for each in levers:
        if (other := seen.setdefault((each.name, each.step), each)) != each:
            raise TailgateError(f"{other.option} and {each.option} disagree; give one of them")
    if len(seen) > MOST_LEVERS:
        raise TailgateError(f"at most {MOST_LEVERS} levers can be combined; leave some out")
    return list(seen.values())
