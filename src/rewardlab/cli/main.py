"""The `rewardlab` command and its exit statuses."""

import io
import sys
from typing import Annotated, Any, NoReturn

import typer
from typer.exceptions import TyperException

from rewardlab.cli.audit import audit
from rewardlab.cli.evaluate import evaluate
from rewardlab.cli.explore import explore
from rewardlab.cli.list import list_names
from rewardlab.cli.options import with_plain_switches
from rewardlab.cli.play import play
from rewardlab.cli.report import report
from rewardlab.cli.reproduce import reproduce
from rewardlab.cli.run import run
from rewardlab.cli.status import BAD_INPUT
from rewardlab.cli.train import train
from rewardlab.errors import InputError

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
app.command("report")(report)
app.command("train")(train)
app.command("evaluate")(evaluate)
app.command("play")(play)
app.command("explore")(explore)
app.command("reproduce")(reproduce)
app.command("list")(list_names)


def main(arguments: list[str] | None = None) -> NoReturn:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a design's name may be in any script
    group: Any = typer.main.get_command(app)
    if arguments[:1] in (["train"], ["evaluate"], ["play"]):
        options = group.commands[arguments[0]].params
        switches = [each.opts[0] for each in options if each.secondary_opts]
        arguments = list(with_plain_switches(arguments, switches))
    try:
        sys.exit(group(arguments or ["--help"], prog_name="rewardlab", standalone_mode=False))
    except InputError as error:
        message = str(error)
    except TyperException as error:
        message = error.format_message()
    print("error:", *message.splitlines(), file=sys.stderr)
    sys.exit(BAD_INPUT)
