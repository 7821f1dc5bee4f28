import pytest

from tailgate_budgets import TailgateError, parse
from tailgate_budgets.model import BurnRule

HOOK = '[[alerts]]\ntype = "webhook"\nurl = "https://hooks.test/sesame"\n'


def test_alerts_are_read_as_people_type_them():
    text = '[alerts]\nType = "Slack"\nURL-env = "${HOOK}"\non = "Burn rate"\nactions = "chat"'
    (slack,) = parse(text).alerts
    assert (slack.type, slack.url_env) == ("slack", "HOOK")
    assert slack.wants("burn_rate", "chat")
    assert not slack.wants("breach", "chat")
    assert not slack.wants("burn_rate", "search")


def test_a_burn_rule_replaces_the_usual_ones():
    rules = parse('[[burn_rates]]\nlong = "2h"\nfactor = "14.4x"').burn_rates
    assert rules == (BurnRule(long_ms=7_200_000, short_ms=600_000, factor=14.4),)


def test_a_near_miss_of_an_action_is_doubted():
    (warning,) = parse(f'[actions.chat]\np95 = "1s"\n{HOOK}actions = ["chta"]').warnings
    assert "did you mean chat?" in warning


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (HOOK.replace("webhook", "slack"), "a Slack address is a secret"),
        (HOOK.replace("url", "url_env"), "not its value"),
        (HOOK.replace("https://", ""), "not a web address"),
        (HOOK.replace("//", "//me:sesame@"), "holds a password"),
        (HOOK + 'token = "sesame"', "token_env"),
        (HOOK + 'on = ["breech"]', "breach or regression or burn_rate"),
        (HOOK + HOOK, "repeats an earlier destination"),
        ('[[alerts]]\ntype = "webhook"', "needs one address"),
        ('[[burn_rates]]\nlong = "5m"\nshort = "1h"\nfactor = 2', "swap them"),
        ('[[burn_rates]]\nlong = "1h"\nfactor = 0', "1 or more"),
    ],
)
def test_a_mistake_gets_advice_that_holds_no_secret(text, advice):
    with pytest.raises(TailgateError, match=advice) as raised:
        parse(text)
    assert "sesame" not in str(raised.value)
