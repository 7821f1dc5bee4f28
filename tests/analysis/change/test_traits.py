from random import Random

from tests.support.spans import span, traffic

BUDGET = '[actions.ask]\np95 = "300ms"'


def requests(extra_ms, count=2000):
    rng = Random(0)
    for index in range(count):
        tags = {f"noise{n}": rng.choice("abcd") for n in range(15)}
        tags |= {"tier": rng.choice(["free", "free", "pro"]), "k": rng.randint(1, 100)}
        tags |= {"batch": f"b{index // 100}", "user.id": index}
        shard = rng.choice("xyzw")
        ms = 100 * rng.lognormvariate(0, 0.5) + extra_ms(index, tags, shard)
        yield span(
            "ask", 0, ms, span("ann_search", 0, ms, attributes={"shard": shard}), attributes=tags
        )


def test_attributes_of_any_span_are_ranked_by_the_excess_they_explain(read):
    def extra(index, tags, shard):
        return 200 * (shard == "x") + 200 * (tags["k"] > 90)

    found = read(traffic(requests(extra)), budgets=BUDGET).traits("ask")
    assert found.select("attribute", "relation").rows() == [("shard", "="), ("k", "≥")]
    assert found["value"][0] == "x"
    assert 0.5 < found["excess_explained"][0] <= 1


def test_coincidence_is_not_reported_even_in_a_slow_spell(read):
    spell = requests(lambda index, *_: 400 * (1010 <= index < 1080))
    assert read(traffic(spell), budgets=BUDGET).traits("ask").is_empty()
