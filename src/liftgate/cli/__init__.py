"""The command line. Each command imports what it needs, so that --help is instant."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from liftgate.cli import monitoring, pipeline, registry, scoring, starting
from liftgate.core.errors import LiftgateError, ShownError, terminal_message

app = typer.Typer(
    help="Turn an A/B test log into a targeting policy: who gets what, and what that earns.",
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks show local variables, which may be people's rows.
    pretty_exceptions_enable=False,
)
for module in (starting, pipeline, scoring, monitoring):
    for command in module.COMMANDS:
        app.command()(command)
app.command(hidden=True)(pipeline.stage)
app.add_typer(monitoring.lists_app, name="lists")
app.add_typer(registry.app, name="registry")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"liftgate {version('liftgate')}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", callback=_print_version, is_eager=True, help="Print it and exit."
)


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False) -> None:
    pass


def _reach_loopback_directly() -> None:
    """A proxy cannot reach our own servers, nor any other on this machine's loopback."""
    listed = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if listed != "*":
        hosts = dict.fromkeys([*filter(None, listed.split(",")), "127.0.0.1", "localhost"])
        os.environ.update(dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(hosts)))


def main() -> None:
    # Imports make millions of objects that live to the end. Searching them for garbage, as they
    # appear and again on exit, takes a third of a short command's time.
    gc.set_threshold(100_000)
    _reach_loopback_directly()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A character that the terminal's encoding lacks must not end a command.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="liftgate")
    except ShownError:
        sys.exit(1)
    except (LiftgateError, OSError) as error:
        sys.exit(terminal_message(error))
    finally:
        gc.freeze()
