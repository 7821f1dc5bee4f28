"""Reads `[[rules]]`."""

from collections.abc import Callable, Iterator

from tailgate_budgets.model import Rule
from tailgate_budgets.values import Entry

MAX_RULES = 500
_EXAMPLE = '[[rules]], then span = "SELECT *" and step = "ann_search"'
_ATTRIBUTES_EXAMPLE = 'attributes = { "http.route" = "/health*" }'
_EFFECTS = ("step", "action", "pause", "ignore")


def read_rules(array: Entry) -> list[Rule]:
    if not isinstance(array.value, list):
        raise array.error(f"expected a list of tables; write {_EXAMPLE}")
    if len(array.value) > MAX_RULES:
        raise array.error(f"over {MAX_RULES} rules; join some with *")
    numbered = enumerate(array.value, start=1)
    return [_rule(Entry(rule, place=f"{array.place}[{number}]")) for number, rule in numbered]


def _rule(table: Entry) -> Rule:
    fields = {}
    for entry in table.settings(_EXAMPLE):
        if entry.name not in _READERS:
            raise entry.unknown(_READERS)
        fields[entry.name] = _READERS[entry.name](entry)
    if not (fields.get("span") or fields.get("attributes")):
        raise table.error('has no span; add span = "..."')
    effects = [name for name in _EFFECTS if fields.get(name)]
    if not effects:
        raise table.error('has no step; add step = "...", or else action, pause or ignore')
    if len(effects) > 1:
        raise table.error(f"has both {effects[0]} and {effects[1]}; keep one, or write two rules")
    if fields.get("from_enqueue") and effects != ["action"]:
        raise table.error('from_enqueue says when an action starts; add action = "..."')
    return Rule.model_validate(fields)


def _attributes(table: Entry, prefix: str = "") -> Iterator[tuple[str, str]]:
    """A key with dots that has no quotes comes as tables within tables."""
    for entry in table.table(_ATTRIBUTES_EXAMPLE):
        if isinstance(entry.value, dict):
            yield from _attributes(entry, f"{prefix}{entry.key}.")
        elif isinstance(entry.value, int | float):
            yield prefix + entry.key, str(entry.value).lower()
        else:
            yield prefix + entry.key, entry.text()


_READERS: dict[str, Callable[[Entry], object]] = {
    **dict.fromkeys(("span", "service", "step", "action"), Entry.text),
    **dict.fromkeys(("pause", "ignore", "from_enqueue"), Entry.flag),
    "attributes": lambda table: tuple(_attributes(table)),
}
