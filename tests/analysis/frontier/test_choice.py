import numpy as np
import pytest

from tailgate import attributes as names
from tailgate_analysis import TailgateError
from tailgate_analysis.frontier import pareto, read_question
from tailgate_analysis.selection import Selection
from tailgate_budgets.prices import Price, Prices
from tests.support.spans import span, traffic

BUDGETS = '[actions.chat]\np95 = "1s"\nmax_errors = "5%"\nmin_score = { answer = 0.7 }'


def call(model, input_tokens=1000, output_tokens=100, *inside, at=1, **more):
    said = {names.OPERATION: "chat", names.REQUEST_MODEL: model}
    said |= {names.INPUT_TOKENS: input_tokens, names.OUTPUT_TOKENS: output_tokens} | more
    return span("call", at, at + 1, *inside, attributes={k: v for k, v in said.items() if v})


def variant(model, ms, score=0.8, count=200, failing=0.0, calls=None, **tags):
    """Its requests take up to `ms`. Failures take 5 ms, and have no score."""
    rng = np.random.default_rng(7)
    for _ in range(count):
        own = {names.ACTION: "chat"} | tags
        if rng.random() < failing:
            yield span("chat", 0, 5, call(model, None, None), attributes=own, status=2)
            continue
        own[names.SCORE_PREFIX + "answer"] = score + rng.uniform(-0.05, 0.05)
        yield span("chat", 0, ms * rng.uniform(0.9, 1), *(calls or [call(model)]), attributes=own)


def stored(*variants):
    roots = [root for each in variants for root in each]
    return traffic([roots[n] for n in np.random.default_rng(1).permutation(len(roots))])


def ask(connection, prices=None, **typed):
    found = pareto(connection.source, Selection(), read_question(**typed), prices or Prices())
    return found, {each.label: each for each in found.variants}


def test_the_cheapest_that_is_good_enough_wins_and_each_loser_is_told_why(read):
    connection = read(
        stored(
            variant("cheap", 700),
            variant("dear", 600, 0.9),
            variant("beaten", 750, 0.78),
            variant("tight", 950, 0.95),
            variant("slow", 2000),
            variant("poor", 100, 0.5),
            variant("broken", 50, 0.95, failing=0.9),
            variant("flaky", 60, 0.95, failing=0.2),
        ),
        budgets=BUDGETS,
    )
    prices = Prices({"*": Price(2, None, 10), "cheap": Price(1, None, 10)})
    found, by = ask(connection, prices)
    assert (found.verdict, found.recommended.label, found.prefer) == (
        "recommended",
        "cheap",
        "cost",
    )
    assert by["cheap"].cost.value == pytest.approx(2)
    assert by["flaky"].cost.value == pytest.approx(3), "failures do not make it cheaper"
    assert by["broken"].latency.value > 45, "nor faster"
    for label, why in {
        "dear": "costs more",
        "tight": "over the 800 ms that leaves 20% headroom",
        "slow": "over the budget of 1 s",
        "poor": "below the floor of 0.7",
        "broken": "Mostly failed",
        "flaky": "error rate",
    }.items():
        assert why in by[label].reason
    assert {k for k, v in by.items() if v.on_frontier} == {"cheap", "dear", "tight", "poor"}
    assert any("recorded" in note for note in found.notes)

    assert ask(connection)[0].recommended.label == "dear", "without prices, the best score"
    assert ask(connection, headroom="0")[0].recommended.label == "tight"
    assert ask(connection, floor="0.3", prefer="latency")[0].recommended.label == "poor"
    assert ask(connection, budget="p95=300ms")[0].verdict == "none"
    rows = connection.pareto("chat", "model", prices=prices)
    assert rows.row(0, named=True)["cost_per_1000"] == by["cheap"].cost.value


def test_too_few_requests_recommend_nothing_until_the_number_asked_for_has_come(read):
    connection = read(stored(variant("new", 500, count=30), variant("old", 2000)), budgets=BUDGETS)
    found, _ = ask(connection)
    assert (found.verdict, found.recommended) == ("unclear", None)
    assert f"about {found.more_requests} more requests" in found.summary
    read(stored(variant("new", 500, count=found.more_requests)), budgets=BUDGETS)
    assert ask(connection)[0].recommended.label == "new"


def test_with_no_budgets_one_that_often_fails_still_does_not_win(read):
    connection = read(stored(variant("flaky", 100, 0.9, failing=0.3), variant("steady", 900)))
    found, by = ask(connection)
    assert found.recommended.label == "steady"
    assert "assumed 5%" in by["flaky"].reason


def test_cache_hits_are_no_model_to_choose(read):
    hits = variant(None, 5, 0.9, calls=[span("cache", 0, 1)])
    found, by = ask(read(stored(hits, variant("only", 500)), budgets=BUDGETS))
    assert list(by) == [found.recommended.label] == ["only"]
    assert any("200 requests without a model" in note for note in found.notes)


def test_a_cascade_over_its_escalation_line_loses(read):
    eager = variant("eager", 100, 0.9, **{names.ESCALATED: True})
    budgets = BUDGETS + '\nmax_escalations = "20%"'
    found, by = ask(read(stored(eager, variant("calm", 500)), budgets=budgets))
    assert found.recommended.label == "calm"
    assert "escalation rate" in by["eager"].reason


def test_each_call_is_priced_at_its_own_model_or_the_cost_is_missing(read):
    small, large = call("small", 1000, 100), call("large", 2000, 200, at=3)
    plans = {
        "cascade": [small, large],
        "wrapped": [call("small", 1000, 100, small), large],
        "twice": [small, call("small", at=3)],
        "unnamed": [call(None), large],
        "unknown": [small, call("mystery", at=3)],
        "silent": [call("small", None, None)],
        "cached": [call("large", **{names.CACHED_TOKENS: 500})],
        "flat": [small, large],
    }
    connection = read(
        stored(*(variant(None, 99, count=3, calls=c, plan=p) for p, c in plans.items()))
    )
    models = {"small": Price(1, None, 10), "large": Price(10, 2, 100)}
    _, by = ask(connection, Prices(models, {"flat": Price(request=0.5)}), by=["plan"])
    costs = {label: each.cost and round(each.cost.value, 9) for label, each in by.items()}
    missing = dict.fromkeys(("unnamed", "unknown", "silent"))
    assert costs == {"cascade": 42, "wrapped": 42, "twice": 4, "cached": 16, "flat": 500} | missing
    assert "no price for mystery" in by["unknown"].cost_note
    assert "told apart by model" in by["unnamed"].cost_note
    assert "no token counts" in by["silent"].cost_note


def test_variants_share_out_the_requests_and_each_condition_finds_its_own(read):
    def inner(*values):
        return [span("search", n, n + 1, attributes={"index": v}) for n, v in enumerate(values)]

    connection = read(
        stored(
            variant("m", 99, count=2, calls=inner("it's"), k=1),
            variant("m", 99, count=3, calls=inner("it's", "b"), k=1),
            variant("m", 99, count=4, calls=inner("b"), k=2),
            variant("m", 99, count=5),
        )
    )
    _, by = ask(connection, by=["index, k"])
    assert by["index=b + it's, k=1"].requests == 3
    assert sorted(each.requests for each in by.values()) == [2, 3, 4, 5]
    assert all(len(connection.requests(where=each.where)) == each.requests for each in by.values())
    for typed, advice in (
        ({"by": ["indx"]}, "did you mean index"),
        ({"score": "style"}, "they have answer"),
        ({"headroom": "100%"}, "below 100%"),
        ({"budget": "soon"}, "budget: "),
        ({"percentile": 0.95}, "did you mean p95"),
    ):
        with pytest.raises(TailgateError, match=advice):
            ask(connection, **typed)


def test_a_few_scores_push_no_variant_off_the_frontier(read):
    barely = list(variant("barely", 300, 0.95, 400))
    for each in barely[3:]:
        del each.attributes[names.SCORE_PREFIX + "answer"]
    found, by = ask(read(stored(variant("known", 500), barely), budgets=BUDGETS))
    assert (found.recommended.label, by["known"].on_frontier) == ("known", True)
