from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tailgate_budgets import BudgetsFile
from tailgate_cli.options import BudgetsPath, Db, port_option
from tailgate_cli.output.terminal import say, warn

if TYPE_CHECKING:
    from tailgate_server.running import Server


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
    tls_cert: Annotated[Path | None, Option(help="A PEM certificate chain, for all ports.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its PEM private key.")] = None,
) -> None:
    """Collect spans over OTLP, and serve the dashboard."""
    from tailgate_server.access import configured
    from tailgate_server.running import Settings, running, stop_signal
    from tailgate_sql.files import store_path

    access = configured(allow_host or (), cors_origin or (), tls_cert, tls_key)
    budgets_file, stop = BudgetsFile(budgets), stop_signal()
    settings = Settings(
        store_path(db),
        budgets_file,
        host,
        port,
        otlp_http_port,
        otlp_grpc_port,
        dashboard,
        access=access,
    )
    with running(settings) as server:
        announce(server)
        say(f"Store      {settings.store}")
        warn(*budgets_file.current().warnings)
        shown = None
        while not stop.wait(0.5):
            if budgets_file.error and budgets_file.error != shown:
                warn(f"{budgets_file.error} (the last good budgets stay in force)")
            shown = budgets_file.error


def announce(server: "Server") -> None:
    say(f"Dashboard  {server.url}", "bold")
    say(f"OTLP/HTTP  {server.otlp_http_url}")
    say(f"OTLP/gRPC  {server.otlp_grpc_address}")
