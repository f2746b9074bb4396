"""The command line: one thin module for each command, loaded only when it is used."""

import logging
import os
import signal
import sys
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from collector.errors import CollectorError, Exit

COMMANDS = {
    "tasks": "List reasoning-gym's tasks, or show one.",
    "dataset": "Write a file of prompts.",
    "collect": "Turn prompts into scored rollouts.",
    "status": "Check a server, or see how far a run is.",
    "report": "Show the statistics of rollout files.",
    "rescore": "Score saved rollouts again, without the model.",
    "export": "Write training data.",
    "merge": "Join the files of shards.",
    "serve": "Offer the verifier over HTTP.",
    "push": "Upload files to the Hugging Face Hub.",
}


def build_app() -> App:
    app = App(
        name="collector",
        help="Turn reasoning-gym prompts into scored rollouts.\n\n"
        "Example: collector collect --config configs/quickstart.yaml",
        help_format="plaintext",
        version=lambda: version("rollout-collector"),
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    chosen = sys.argv[1:2]
    for place, (name, summary) in enumerate(COMMANDS.items()):
        # The list of commands needs only a summary; the chosen command's help is its docstring.
        described = {} if [name] == chosen else {"help": summary}
        app.command(f"collector.cli.{name}:{name}", name=name, sort_key=place, **described)
    return app


def main() -> None:
    handler = logging.StreamHandler()
    logging.getLogger("collector").addHandler(handler)
    logging.getLogger("collector").setLevel(logging.INFO)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Unwinding, unlike the default action, removes half-written files and stops workers.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts without it.
    try:
        status = build_app()(exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except UnusedCliTokensError as error:
        extra = " ".join(error.unused_tokens or ())
        print(f"error: this command takes no more arguments, and got {extra}. See --help.", file=sys.stderr)
        status = Exit.REFUSED
    except CycloptsError as error:
        print(f"error: {error}", file=sys.stderr)
        status = Exit.REFUSED
    except CollectorError as error:
        print(f"error: {error}", file=sys.stderr)
        status = error.status
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 128 + signal.SIGPIPE
    sys.exit(int(status or 0))
