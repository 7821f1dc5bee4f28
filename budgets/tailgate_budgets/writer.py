"""Write budget lines as the text of a budgets file."""

from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal

from tailgate_budgets.model import MAX, RATE_KEYS, Budget, Rule, main_percentile, percentile_key
from tailgate_budgets.values import toml_key, toml_string


def render(
    lines: Sequence[Budget],
    *,
    window: str,
    environment: str | None = None,
    heading: str = "",
    per_service: Collection[str] = (),
) -> str:
    """Return a budgets file that holds `lines`, grouped by action, with `heading` as comments.

    The actions in `per_service` are also judged for each service alone.
    """
    text = [f"# {_printable(line)}".rstrip() for line in heading.splitlines()]
    text += [""] if text else []
    text.append(f"window = {toml_string(window)}")
    if environment:
        text.append(f"environment = {toml_string(environment)}")
    for action, its_lines in _grouped(lines, lambda line: line.action).items():
        text += _action(f"actions.{toml_key(action)}", its_lines, action in per_service)
    return "\n".join(text) + "\n"


def commented_rule(rule: Rule, reason: str) -> str:
    """A rule on a span's name, which applies once the `#` before its lines is removed."""
    text = ["[[rules]]"]
    for key, value in rule.model_dump(exclude_defaults=True).items():
        text.append(f"{key} = {'true' if value is True else toml_string(value)}")
    return f"\n## {_printable(reason)}\n" + "".join(f"# {line}\n" for line in text)


def _action(table: str, lines: list[Budget], per_service: bool) -> Iterator[str]:
    own = [line for line in lines if line.step is None and not line.score]
    yield from ("", f"[{table}]")
    if per_service:
        yield 'per = ["service"]  # several services have an action of this name'
    for metric, group in _grouped(own, lambda line: line.metric).items():
        if metric == "duration":
            yield from map(_ceiling, group)
        elif group[0].unit == "rate":
            key = RATE_KEYS.get(metric, "min_cache_hits")
            yield f'{key} = "{_plain(group[0].target, shift=2)}%"'
        else:
            yield f"{metric} = {_inline(group)}"
    if floors := [f"{toml_key(f.score)} = {_plain(f.target)}" for f in lines if f.score]:
        yield f"min_score = {{ {', '.join(floors)} }}"
    steps = _grouped([line for line in lines if line.step is not None], lambda line: str(line.step))
    if steps:
        yield from ("", f"[{table}.steps]")
    bare = [main_percentile(own)]
    for step, group in steps.items():
        is_bare = [line.percentile for line in group] == bare
        yield f"{toml_key(step)} = {toml_duration(group[0].target) if is_bare else _inline(group)}"


def _grouped(lines: Sequence[Budget], key: Callable[[Budget], str]) -> dict[str, list[Budget]]:
    groups: dict[str, list[Budget]] = {}
    for line in lines:
        groups.setdefault(key(line), []).append(line)
    return groups


def _inline(lines: list[Budget]) -> str:
    return "{ " + ", ".join(map(_ceiling, lines)) + " }"


def _ceiling(line: Budget) -> str:
    target = _plain(line.target) if line.unit == "count" else toml_duration(line.target)
    return f"{toml_key(percentile_key(line.percentile or MAX))} = {target}"


def toml_duration(ms: float) -> str:
    """With its quotes."""
    if ms >= 1000 and ms % 10 == 0:
        return f'"{_plain(ms, shift=-3)}s"'
    return f'"{_plain(round(ms, 6))}ms"'


def _plain(number: float, shift: int = 0) -> str:
    """`number` times 10**shift, with no exponent and no binary rounding error."""
    return f"{Decimal(str(number)).scaleb(shift).normalize():f}"


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
