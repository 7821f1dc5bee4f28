"""The prices file: what a model's tokens, or a variant's requests, cost. There are no defaults."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from tailgate_budgets.errors import TailgateError
from tailgate_budgets.patterns import matches
from tailgate_budgets.syntax import read_file
from tailgate_budgets.values import BadEntry, Entry, shorten, toml_key

DEFAULT_NAME = "prices.toml"

_MILLION = 1_000_000
_LARGEST = 1e9
_LEAST_PER_MILLION = 1e-4  # anything less was meant for a single token
_KINDS = {
    **dict.fromkeys(("input", "input_tokens", "prompt", "prompt_tokens"), "input"),
    **dict.fromkeys(("cached", "cached_tokens", "cached_input", "cache_read"), "cached"),
    **dict.fromkeys(("output", "output_tokens", "completion", "completion_tokens"), "output"),
    **dict.fromkeys(("request", "per_request"), "request"),
}
_SIGNS = {"$": "USD", "€": "EUR", "£": "GBP", "₹": "INR"}
_CURRENCY = r"[$€£₹¥]|(?!PER)[A-Z]{3}"
_AMOUNT = re.compile(
    rf"(?P<before>{_CURRENCY})? ?(?P<number>(?:\d+[.,]?\d*|\.\d+)(?:E[-+]?\d{{1,2}})?)"
    rf" ?(?P<after>{_CURRENCY})? ?(?:(?:/|PER) ?(?P<per>.+))?"
)
_PER = {"": 1, "1": 1} | dict.fromkeys(("K", "1K", "1000", "1,000", "THOUSAND"), 1000)
_PER |= dict.fromkeys(("M", "1M", "1000000", "1,000,000", "MILLION", "1MILLION"), _MILLION)


@dataclass(frozen=True)
class Price:
    """Tokens are priced by the million. None is "not stated", which is never the same as free."""

    input: float | None = None
    cached: float | None = None
    output: float | None = None
    request: float | None = None  # for each call of a model, or each request of a variant

    @property
    def counts_tokens(self) -> bool:
        return (self.input, self.cached, self.output) != (None, None, None)

    def of(
        self, input_tokens: float, cached_tokens: float, output_tokens: float, calls: float = 1
    ) -> float | None:
        """None if a needed price is missing. Cached tokens are part of the input, and cost as
        much unless they have a price of their own."""
        total = (self.request or 0) * calls
        if not self.counts_tokens:
            return total
        for tokens, rate in (
            (input_tokens - cached_tokens, self.input),
            (cached_tokens, self.input if self.cached is None else self.cached),
            (output_tokens, self.output),
        ):
            if tokens > 0:
                if rate is None:
                    return None
                total += tokens * rate / _MILLION
        return total


@dataclass(frozen=True)
class Prices:
    """`Prices()` is what applies when there is no file."""

    models: Mapping[str, Price] = field(default_factory=dict)
    variants: Mapping[str, Price] = field(default_factory=dict)
    currency: str | None = None
    note: str | None = None  # shown wherever a cost is

    def __bool__(self) -> bool:
        return bool(self.models or self.variants)

    def of_model(self, model: str | None) -> Price | None:
        """By its name in any letter case, or else the longest pattern with `*` that fits."""
        name = (model or "").casefold()
        fitting = [key for key in self.models if matches(key.casefold(), name)]
        best = max(fitting, key=lambda key: ("*" not in key, len(key)), default=None)
        return None if best is None else self.models[best]

    def of_variant(self, values: Mapping[str, str | None]) -> Price | None:
        """By the entry that names most of its values, as in `k=4, max_tokens=8` or just `fp8`."""
        known = {key.casefold(): v.casefold() for key, v in values.items() if v is not None}
        names = {*known.values(), *(f"{key}={value}" for key, value in known.items())}
        fitting = [key for key in self.variants if _parts(key) <= names]
        most = max((len(_parts(key)) for key in fitting), default=0)
        best = [key for key in fitting if len(_parts(key)) == most]
        if len({self.variants[key] for key in best}) > 1:
            raise TailgateError(
                f"the prices of the variants {best[0]!r} and {best[1]!r} both fit one variant; "
                f"add [variants.{toml_key(', '.join(best))}] to the prices file"
            )
        return self.variants[best[0]] if best else None


def load_prices(path: Path | str | None = None, *, beside: Path | None = None) -> Prices:
    """Without a path, prices.toml `beside` the budgets file or here, or none if it is absent."""
    if path is None:
        path = beside.with_name(DEFAULT_NAME) if beside else Path(DEFAULT_NAME)
        if not path.exists():
            return Prices()
    try:
        return _prices(Entry(read_file(Path(path), "prices")))
    except BadEntry as error:
        raise TailgateError(f"{path}: {error}") from None


def _parts(variant: str) -> set[str]:
    return {re.sub(r"\s*=\s*", "=", part.strip()) for part in variant.casefold().split(",")}


def _prices(document: Entry) -> Prices:
    tables: dict[str, dict[str, Price]] = {"models": {}, "variants": {}}
    currencies: list[str] = []
    note = None
    for entry in document.settings(""):
        if entry.name == "currency":
            currencies.append(_currency(shorten(entry.text().strip())))
        elif entry.name == "note":
            note = entry.text()
        elif (table := tables.get(entry.name.removesuffix("s") + "s")) is not None:
            for name, stated in _named(entry, entry.name):
                if name.casefold() in map(str.casefold, table):
                    raise entry.error(f"{shorten(name)!r} is priced twice; keep one of them")
                table[name] = _price(stated, currencies)
        else:
            advice = f"write [models.{toml_key(shorten(entry.key))}] above a model's prices"
            is_table = isinstance(entry.value, dict)
            known = ("models", "variants", "currency", "note")
            raise entry.unknown(known, advice if is_table else "")
    if len(distinct := list(dict.fromkeys(currencies))) > 1:
        raise BadEntry(f"it mixes {distinct[0]} and {distinct[1]}; convert them to one currency")
    return Prices(tables["models"], tables["variants"], next(iter(distinct), None), note)


def _named(table: Entry, kind: str, prefix: str = "") -> Iterator[tuple[str, list[Entry]]]:
    """Unquoted, `gpt-4.1` is a table inside `gpt-4`."""
    example = f'[{kind}."NAME"], and under it input = 2.50 and output = 10'
    for entry in table.table(example):
        if prefix and not isinstance(entry.value, dict):
            continue
        name, inside = prefix + entry.key.strip(), entry.table(example)
        stated = [each for each in inside if not isinstance(each.value, dict)]
        if not inside:
            raise entry.error("has no price; write input = and output =, or request =")
        if stated:
            yield name, stated
        yield from _named(entry, kind, name + ".")


def _price(stated: list[Entry], currencies: list[str]) -> Price:
    amounts: dict[str, float] = {}
    for entry in stated:
        if (kind := _KINDS.get(entry.name)) is None:
            raise entry.unknown(dict.fromkeys(_KINDS.values()))
        if kind in amounts:
            raise entry.error(f"repeats the {kind} price; keep one of them")
        amounts[kind] = _amount(entry, kind, currencies)
    return Price(**amounts)


def _amount(entry: Entry, kind: str, currencies: list[str]) -> float:
    typed = shorten(" ".join(str(entry.value).split()))
    if typed.lower() == "free":
        return 0
    if (match := _AMOUNT.fullmatch(typed.upper())) is None:
        raise entry.error(f'{typed!r} is not a price; write one like 2.50 or "$2.50 per 1M"')
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number := match["number"]):
        either = f"{number.replace(',', '')} or {number.replace(',', '.')}"
        raise entry.error(f"{typed!r} is ambiguous; write {either}")
    currencies += map(_currency, filter(None, (match["before"], match["after"])))
    amount, usual = Decimal(number.replace(",", ".")), 1 if kind == "request" else _MILLION
    if match["per"]:
        noun = r"(REQUEST|REQ|CALL)S?$" if kind == "request" else r"TOK(ENS?)?$"
        if (per := _PER.get(re.sub(noun, "", match["per"].replace(" ", "")))) is None:
            units = "per request or per 1K" if kind == "request" else "per 1M, per 1K or per token"
            raise entry.error(f"the unit of {typed!r} is not understood; write {units}")
        amount = amount * usual / per
    elif kind != "request" and 0 < amount < _LEAST_PER_MILLION:
        raise entry.error(
            f'{typed} is too little for a million tokens; write "{amount:f} per token" for one'
        )
    if amount > _LARGEST:
        raise entry.error(f"{typed!r} is over a billion; check its unit")
    return float(amount)


def _currency(typed: str) -> str:
    return _SIGNS.get(typed, typed.upper() if len(typed) == 3 else typed)
