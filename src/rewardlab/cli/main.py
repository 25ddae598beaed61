"""The `rewardlab` command and its exit statuses."""

import io
import sys
import traceback
from contextlib import suppress
from typing import Annotated, Any, NoReturn

import typer
from typer.exceptions import TyperException

from rewardlab.cli.audit import audit
from rewardlab.cli.design import design
from rewardlab.cli.evaluate import evaluate
from rewardlab.cli.explore import explore
from rewardlab.cli.list import list_names
from rewardlab.cli.options import with_plain_switches
from rewardlab.cli.play import play
from rewardlab.cli.report import report
from rewardlab.cli.reproduce import reproduce
from rewardlab.cli.run import run
from rewardlab.cli.status import BAD_INPUT, UNFINISHED
from rewardlab.cli.streams import close_stdout
from rewardlab.cli.train import train
from rewardlab.core.errors import InputError, cause_of, printable
from rewardlab.core.stopping import stopping_cleanly

_INTERRUPTED = 130  # what Typer makes of Ctrl-C

app = typer.Typer(
    help="A laboratory for reward design in reinforcement learning.",
    pretty_exceptions_enable=False,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print("rewardlab", version("rewardlab"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    pass


app.command("run")(run)
# A formula may start with a minus sign.
app.command("audit", context_settings={"ignore_unknown_options": True})(audit)
app.command("design")(design)
app.command("report")(report)
app.command("train")(train)
app.command("evaluate")(evaluate)
app.command("play")(play)
app.command("explore")(explore)
app.command("reproduce")(reproduce)
app.command("list")(list_names)


def main(arguments: list[str] | None = None) -> NoReturn:
    status = _status_of(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:
        close_stdout()
    sys.exit(status)


def _status_of(arguments: list[str]) -> int:
    """Run a command. Only one that has finished gives 0, and only a verdict gives 1."""
    try:
        with stopping_cleanly():
            status = _dispatch(arguments)
        if status == _INTERRUPTED:
            return _failed("stopped before it finished", UNFINISHED)
        return status
    except InputError as error:
        return _failed(str(error), BAD_INPUT)
    except TyperException as error:
        return _failed(error.format_message(), BAD_INPUT)
    except (KeyboardInterrupt, typer.Abort):
        return _failed("stopped before it finished", UNFINISHED)
    except SystemExit as stop:  # Typer and Rich exit with 1 when their output is closed
        return UNFINISHED if stop.code else 0
    except (OSError, MemoryError) as error:
        return _failed(cause_of(error), UNFINISHED)
    except BaseException:
        traceback.print_exc()
        return _failed("rewardlab has crashed; please report the lines above", UNFINISHED)


def _failed(message: str, status: int) -> int:
    with suppress(OSError):
        print("error:", *map(printable, message.splitlines()), file=sys.stderr)
    return status


def _dispatch(arguments: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a design's name may be in any script
    group: Any = typer.main.get_command(app)
    if arguments[:1] in (["train"], ["evaluate"], ["play"]):
        options = group.commands[arguments[0]].params
        switches = [each.opts[0] for each in options if each.secondary_opts]
        arguments = list(with_plain_switches(arguments, switches))
    status = group(arguments or ["--help"], prog_name="rewardlab", standalone_mode=False)
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    return status or 0
