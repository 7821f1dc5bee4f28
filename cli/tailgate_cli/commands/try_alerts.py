import typer

from tailgate_budgets import TailgateError, load
from tailgate_cli.options import BudgetsPath
from tailgate_cli.output.terminal import say, say_error


def try_alerts(budgets: BudgetsPath = None) -> None:
    """Send a test message to each of the budgets file's alert destinations."""
    from tailgate_server.monitor.sending import NotDelivered, send_test_message

    declared, failures = load(budgets), 0
    if not declared.alerts:
        raise TailgateError("the budgets file has no [[alerts]]; add one with a type and a url_env")
    for destination in declared.alerts:
        try:
            send_test_message(destination, declared.dashboard_url)
            say(f"{destination.name} accepted a test message.")
        except NotDelivered as error:
            say_error(f"{destination.name}: {error}")
            failures += 1
    raise typer.Exit(1 if failures else 0)
