import pytest

from tailgate_budgets import TailgateError
from tailgate_budgets.prices import Price, Prices, load_prices


@pytest.fixture
def prices(tmp_path):
    def written(text, encoding="utf-8"):
        (tmp_path / "prices.toml").write_text(text, encoding)
        return load_prices(beside=tmp_path / "budgets.toml")

    return written


@pytest.mark.parametrize(
    "typed",
    ["2.5", '"$2.50"', '"2,50 €"', '"USD 2.5 / 1M tokens"', '"$0.0025 per 1k"', '"$2.50/MTok"',
     '"0.0000025 per token"', '" 2.50 per million "'],
)  # fmt: skip
def test_a_price_is_read_as_price_lists_write_it(prices, typed):
    assert prices(f"[models.m]\nInput = {typed}", "utf-16").of_model("M") == Price(input=2.5)


def test_a_dotted_name_needs_no_quotes_and_a_name_beats_a_pattern(prices):
    found = prices(
        '[models."gpt-4*"]\nrequest = 3\n[models.gpt-4]\nrequest = 1\n[models.gpt-4.1]\nrequest = 2'
    )
    assert [found.of_model(m).request for m in ("gpt-4", "gpt-4.1", "gpt-4o")] == [1, 2, 3]
    assert found.of_model("other") is None


def test_the_variant_entry_that_says_most_wins_and_a_tie_is_refused(prices):
    found = prices(
        '[variants]\n"k=4" = {request = 1}\n"n = 8, k = 4" = {request = 2}\nfp8 = {request = 3}'
    )
    assert found.of_variant({"k": "4", "n": "8"}).request == 2
    assert found.of_variant({"k": "4", "n": "9"}).request == 1
    assert found.of_variant({"k": "5", "precision": "fp8"}).request == 3
    with pytest.raises(TailgateError, match="both fit"):
        found.of_variant({"k": "4", "precision": "fp8"})


def test_a_missing_price_is_not_zero(tmp_path):
    assert Price(input=2, cached=1, output=10).of(1e6, 5e5, 1e5) == 2.5
    assert Price(input=2, output=10).of(1e6, 5e5, 1e5) == 3
    assert Price(input=2).of(1e6, 0, 1) is None
    assert load_prices(beside=tmp_path / "budgets.toml") == Prices()


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('[models.m]\ninput = "1,250"', "write 1250 or 1.250"),
        ("[models.m]\ninput = 2.5e-6", '"0.0000025 per token"'),
        ("[models.m]\ninput = -1", "not a price"),
        ("[models.m]\ninput = nan", "not a price"),
        ("[models.m]\nouput = 1", "did you mean output"),
        ('[models.m]\ninput = "$1"\noutput = "2 €"', "mixes USD and EUR"),
        ('[models.m]\ninput = "1 per hour"', "unit"),
        ("[models.m]", "has no price"),
        ("[gpt]\ninput = 1", r"write \[models.gpt\]"),
        ("[models.meta/llama]\ninput = 1", r'write \[models."meta/llama"\]'),
    ],
)
def test_a_mistake_is_named_with_its_fix(prices, text, advice):
    with pytest.raises(TailgateError, match=advice):
        prices(text)
