from tailgate_budgets import TailgateError, load
from tailgate_cli.options import BudgetsPath, Db
from tailgate_cli.output.terminal import say


def rebuild(db: Db = None, budgets: BudgetsPath = None) -> None:
    """Derive requests and steps from the stored spans again, under the budgets file's rules."""
    from tailgate_analysis.text import counted
    from tailgate_cli.files.rebuilding import finish_rebuild
    from tailgate_server.writing import open_writer
    from tailgate_sql.files import store_path

    rules, path = load(budgets).rules, store_path(db)
    if not path.exists():
        raise TailgateError(f"there is no store at {path}; name one with --db")
    with open_writer(path) as writer:
        writer.use_rules(rules, force=True)
        finish_rebuild(writer)
    say(f"Rebuilt {path} under {counted(len(rules), 'rule')}.")
