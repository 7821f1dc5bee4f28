import pytest

from tailgate_budgets import BudgetsFile, TailgateError, load


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(**files):
        for name, text in files.items():
            path = tmp_path / (name.replace("__", "/") + ".toml")
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)

    return written


def action(name, before=""):
    return f'{before}\n[actions.{name}]\np95 = "1s"\n'


def test_included_files_add_actions_and_rules_and_keep_their_own_window(write):
    write(
        budgets=action("chat", 'include = ["teams/*.toml", "*.toml"]'),
        common='[[rules]]\nspan = "x"\nstep = "auth"',
        teams__a=action("search", 'window = "1h"\ninclude = "../common.toml"'),
    )
    found = load()
    assert [(name, each.window_ms, each.file) for name, each in found.actions.items()] == [
        ("chat", None, None),
        ("search", 3_600_000, "teams/a.toml"),
    ]
    assert (len(found.rules), found.window_ms) == (1, 86_400_000)


def test_a_server_follows_included_files_as_they_come_and_change(write):
    write(budgets='include = ["teams/*.toml"]', teams__a=action("a"))
    followed = BudgetsFile()
    assert followed.current() is followed.current()
    write(teams__b=action("b"))
    assert list(followed.current().actions) == ["a", "b"]
    write(teams__a="[broken")
    assert (list(followed.current().actions), followed.error[:12]) == (["a", "b"], "teams/a.toml")
    write(teams__a=action("c"))
    assert (list(followed.current().actions), followed.error) == (["c", "b"], None)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ('include = ["budgets.toml"]', "budgets.toml includes other.toml includes budgets.toml"),
        ('include = ["other.toml"]', "cycle"),
        ('include = ["none/*.toml"]', "other.toml: include: 'none/*.toml' matches no file"),
        (action("chat"), "other.toml: actions.chat is also in budgets.toml"),
        ('environment = "prod"', "other.toml: environment applies to every file; move it to bud"),
        ("[actions.a]\np59x = 1", "other.toml: actions.a.p59x: unknown key"),
        ("include = 3", "expected a list"),
    ],
)
def test_a_mistake_names_its_file(write, other, words):
    write(budgets=action("chat", 'include = ["other.toml"]'), other=other)
    with pytest.raises(TailgateError) as raised:
        load()
    assert words in str(raised.value)
