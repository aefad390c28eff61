"""The command line: one module per command, each loaded only when it is called."""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import neurolocus
from neurolocus.api.commands import COMMANDS, python_name
from neurolocus.errors import InputError, NeurolocusError


def _app(arguments: Sequence[str]) -> App:
    app = App(
        name="neurolocus",
        help=neurolocus.__doc__,
        version=lambda: neurolocus.__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for place, (name, command) in enumerate(COMMANDS.items()):
        function = f"neurolocus.cli.{python_name(name)}:{python_name(name)}"
        # The summary spares the list of commands an import; a command's own help is its docstring.
        summary = None if name in arguments[:1] else command.summary
        app.command(function, name=name, help=summary, sort_key=place)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 when done, 2 for bad input and 130 when interrupted."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        _app(arguments)(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        print(f"Error: {error} See --help.", file=sys.stderr)
        return 2
    except (NeurolocusError, OSError) as error:
        print(f"Error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as error:
        print("Interrupted.", *getattr(error, "__notes__", ()), file=sys.stderr)
        return 130
    return 0
