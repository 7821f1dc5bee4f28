"""Seeded random traces with every oddity that attribution has a rule for."""

from tests.support.spans import rows, span, table


def random_tree(rng, start=0, end=1000, depth=0, *, actions=False, models=False):
    children = []
    for _ in range(rng.choice([0, 1, 2, 3, 5]) if depth < 3 else 0):
        first = rng.randint(start - 15, end)
        last = max(first, rng.choice([end, end + 4, rng.randint(first, end + 40)]))
        children.append(random_tree(rng, first, last, depth + 1, actions=actions, models=models))
    options = [{}] * 6 + [{"tailgate.cancelled": True}, {"tailgate.race_loser": True}]
    if actions:
        options += [{"tailgate.action": "inner"}, {"tailgate.step": "auth"}]
    if models:
        options += [{"tailgate.step": "cache"}]
        call = {"tailgate.llm": True, "tailgate.llm.first_token_ms": rng.randint(0, 300)}
        options += [call, call | {"tailgate.engine.decode_ms": rng.randint(0, 300)}]
    return span(
        rng.choice("abcdef"),
        start,
        end,
        *children,
        attributes=rng.choice(options),
        kind=rng.randint(1, 5),
        status=rng.choice([0, 0, 0, 2]),
        follows=rng.random() < 0.05,
    )


def random_traces(rng, count, **features):
    trees = (random_tree(rng, **features) for _ in range(count))
    return table(*(rows(tree, at_ms=1e12 + rng.randint(0, 5000)) for tree in trees))
