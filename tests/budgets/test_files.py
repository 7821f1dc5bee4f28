import pytest

from tailgate_budgets import Budgets, BudgetsFile, TailgateError, load, parse

TEXT = '[actions."résumé"]\np95 = "1s"\n'


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "budgets.toml"


def save(path, text=TEXT):
    path.write_text(text, encoding="utf-8")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_is_read_however_it_was_saved(path, encoding, newline):
    path.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert load(path).lines() == parse(TEXT).lines()


def test_a_legacy_encoding_is_not_guessed(path):
    path.write_bytes(TEXT.encode("cp1252"))
    with pytest.raises(TailgateError, match=r"line 1: .* save the file as UTF-8"):
        load(path)


def test_only_the_default_file_may_be_missing(path):
    assert load(None) == Budgets()
    with pytest.raises(TailgateError, match="does not exist"):
        load("budgets.toml")
    with pytest.raises(TailgateError, match="cannot be read"):
        load(path.parent)
    save(path)
    assert load(None).path == path


def test_the_default_file_may_appear_change_and_vanish(path):
    followed = BudgetsFile(None)
    save(path)
    assert followed.current().lines()[0].target == 1000
    assert followed.current() is followed.current()
    save(path, TEXT.replace("1s", "2s"))
    assert followed.current().lines()[0].target == 2000
    path.unlink()
    assert (followed.current(), followed.error) == (Budgets(), None)


def test_a_broken_edit_keeps_the_last_good_budgets(path):
    save(path)
    followed = BudgetsFile(path)
    good = followed.current()
    save(path, TEXT.replace("1s", "1"))
    assert followed.current() is good
    assert "has no unit" in followed.error
    with pytest.raises(TailgateError, match="has no unit"):
        BudgetsFile(path)
    path.unlink()
    assert followed.current() is good
    assert "does not exist" in followed.error
    save(path)
    assert (followed.current(), followed.error) == (good, None)
