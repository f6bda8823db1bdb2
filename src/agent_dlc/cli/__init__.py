"""The `dlc` command. Each command imports its activity when it runs, so that `dlc --help` stays quick."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from agent_dlc.cli import define, demo, evaluate, feedback, flows, maintenance, observe, release
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.render.blocks import printable
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.runtime.gc_tuning import infrequent_gc

COMMANDS = (
    demo.demo,
    demo.init,
    define.define,
    define.schema,
    define.audit,
    define.calibrate,
    define.approve,
    evaluate.build,
    evaluate.evaluate,
    evaluate.inspect,
    evaluate.compare,
    evaluate.history,
    evaluate.report,
    release.release,
    release.verify,
    release.publish,
    release.pull,
    release.pull_cases,
    observe.observe,
    observe.watch,
    feedback.feedback,
    define.suggest,
    define.backtest,
    define.diff,
    feedback.serve,
    flows.run,
    flows.schedule,
    observe.traces,
    maintenance.doctor,
    maintenance.prune,
    maintenance.export,
    maintenance.backup,
    maintenance.restore,
)
GROUPS = {
    "triage": feedback.triage_app,
    "baseline": observe.baseline_app,
    "alerts": observe.alerts_app,
    "quarantine": observe.quarantine_app,
}

atexit.register(gc.freeze)  # Or Python would walk every object once more, only to exit.


def application(wanted: str | None = None) -> typer.Typer:
    """With only the command that is `wanted`, if there is one, as Typer is slow to prepare them all."""
    app = typer.Typer(
        help="Evidence that an LLM agent is ready to ship, and warning when production drifts.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_options)
    commands = {command.__name__.replace("_", "-"): command for command in COMMANDS}
    every = wanted not in commands and wanted not in GROUPS
    for name, command in commands.items():
        if every or name == wanted:
            app.command(name)(command)
    for name, group in GROUPS.items():
        if every or name == wanted:
            app.add_typer(group, name=name)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"dlc {version('agent-dlc')}")
        raise typer.Exit


def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        print(printable(label + record.getMessage()), file=sys.stderr)


@infrequent_gc()
def main(args: Sequence[str] | None = None, commands: typer.Typer | None = None, name: str = "dlc") -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log = logging.getLogger("agent_dlc")
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)
    try:
        words = sys.argv[1:] if args is None else args
        (commands or application(next(iter(words), None)))(args, prog_name=name)
    except (InputError, ServiceError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(Exit.BAD_INPUT if isinstance(error, InputError) else Exit.COULD_NOT_TELL)
    except Exception:
        # Python's own exit code for a crash is 1, which here would say that the agent failed its standard.
        sys.excepthook(*sys.exc_info())
        sys.exit(Exit.COULD_NOT_TELL)
