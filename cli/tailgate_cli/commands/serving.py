"""Commands that run a server, or test its alerts."""

import os
import signal
import sys
import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from tailgate_budgets import TailgateError
from tailgate_cli.options import BudgetsPath, Db, panel_option, port_option
from tailgate_cli.output.terminal import say, say_error, warn

if TYPE_CHECKING:
    from tailgate_server.running import Server

_on_lake = partial(panel_option, "With --lake")


def serve(
    db: Db = None,
    budgets: BudgetsPath = None,
    host: Annotated[
        str, Option(help="The address to listen on. Beyond loopback, set TAILGATE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, port_option("The dashboard and query API.")] = 8501,
    otlp_http_port: Annotated[int, port_option("OTLP over HTTP.")] = 4318,
    otlp_grpc_port: Annotated[int, port_option("OTLP over gRPC.")] = 4317,
    dashboard: Annotated[bool, Option(help="Without it, --port has only the query API.")] = True,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A proxy's or container's name for this server. Repeatable."),
    ] = None,
    cors_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", help="A site whose pages may send spans. Repeatable."),
    ] = None,
    public_url: Annotated[
        str | None,
        Option(metavar="URL", help="The dashboard's address behind a proxy, with any path prefix."),
    ] = None,
    access_file: Annotated[
        Path | None,
        Option("--access", metavar="FILE", help="Named tokens, and sign-in by OpenID Connect."),
    ] = None,
    tls_cert: Annotated[Path | None, Option(help="A PEM certificate chain, for all ports.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its PEM private key.")] = None,
    role: Annotated[
        list[str] | None,
        _on_lake(
            "receive, attribute or dashboard; or Dask's scheduler or worker. Repeatable.",
            "ROLE",
            usual="the first three",
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        _on_lake("Dask's scheduler.", "ADDRESS", usual="TAILGATE_SCHEDULER, or a local cluster"),
    ] = None,
    workers: Annotated[
        int | None,
        _on_lake(
            "Of a local cluster; with 0, tasks run in threads.",
            "NUMBER",
            usual="one a core, up to 8",
        ),
    ] = None,
) -> None:
    """Collect spans over OTLP, and serve the dashboard."""
    from tailgate_cli import roles

    named = roles.named(role)
    if named & roles.OF_DASK:
        return roles.run_dask(named, scheduler, host, _stop_signal())

    from tailgate_budgets import BudgetsFile
    from tailgate_server.access import configured
    from tailgate_server.running import Settings, running
    from tailgate_sql.files import location

    access = configured(
        allow_host or (), cors_origin or (), tls_cert, tls_key, access_file, public_url
    )
    budgets_file, stop = BudgetsFile(budgets), _stop_signal()
    store = location(db)
    settings = Settings(
        store,
        budgets_file,
        host,
        port,
        otlp_http_port,
        otlp_grpc_port,
        dashboard,
        access=access,
        **roles.as_settings(store, named, scheduler, workers),
    )
    with running(settings) as server:
        _announce(server)
        say(f"{'Store' if isinstance(store, Path) else 'Lake':11}{store}")
        if access.public_url:
            say(f"Public     {access.public_url}/")
        warn(*budgets_file.current().warnings)
        shown = None
        while not stop.wait(0.5):
            if budgets_file.error and budgets_file.error != shown:
                warn(f"{budgets_file.error} (the last good budgets stay in force)")
            shown = budgets_file.error
    return None


def _announce(server: "Server") -> None:
    if server.url:
        say(f"Dashboard  {server.url}", "bold")
    if server.otlp_http_url:
        say(f"OTLP/HTTP  {server.otlp_http_url}")
        say(f"OTLP/gRPC  {server.otlp_grpc_address}")


def _stop_signal() -> threading.Event:
    """An event that Ctrl-C or SIGTERM sets."""
    asked = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: asked.set())
    return asked


def demo(
    port: Annotated[int | None, port_option("The dashboard; 8501 if that is free.")] = None,
    otlp_http_port: Annotated[int, port_option("OTLP over HTTP.")] = 0,
    otlp_grpc_port: Annotated[int, port_option("OTLP over gRPC.")] = 0,
    browser: Annotated[bool, Option(help="Open the dashboard in a browser.")] = True,
) -> None:
    """Run a sample RAG service with a day of simulated history, in a throwaway store."""

    import webbrowser

    from tailgate_demo.running import running_demo

    stop = _stop_signal()
    say("Simulating a day of traffic…")
    with running_demo(port, otlp_http_port, otlp_grpc_port) as (server, settings):
        _announce(server)
        files = f"--db {settings.store} --budgets {settings.budgets.path}"
        say(f"All data here is simulated. Try: tailgate check {files}")
        say("Ctrl-C stops the demo and deletes its store.")
        if browser and _has_screen():
            webbrowser.open(server.url)
        while not stop.wait(0.5):
            pass


def _has_screen() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    return sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def mcp(
    db: Db = None,
    url: Annotated[str | None, Option(help="A remote server's dashboard address.")] = None,
    budgets: BudgetsPath = None,
) -> None:
    """Answer a coding agent's questions over MCP, on stdin and stdout. It only reads."""
    from tailgate_analysis import Connection
    from tailgate_analysis.selection import open_source
    from tailgate_analysis.text import ZONE_VARIABLE
    from tailgate_server.mcp_server.tools import create_server

    os.environ.pop(ZONE_VARIABLE, None)  # an agent passes back the times that it was given
    create_server(Connection(open_source(db, url, None, budgets))).run("stdio")


def test_alerts(budgets: BudgetsPath = None) -> None:
    """Send a test message to each of the budgets file's alert destinations."""
    from tailgate_budgets import load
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
