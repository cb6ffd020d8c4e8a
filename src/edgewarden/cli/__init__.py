"""The command line: parse, call, print. Commands import their work late, to keep `--help` quick."""

import gc
import os
import sys

import typer

from edgewarden.cli import demo, detect, export, simulate, study, train, watch
from edgewarden.cli.printing import complain, errors
from edgewarden.errors import InputError
from edgewarden.progress import shown_on

BAD_INPUT = 2
GC_THRESHOLD = 50_000

app = typer.Typer(
    help="Tells the people who run IoT sites when they are under attack.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    demo.demo,
    detect.detect,
    watch.watch,
    watch.check,
    watch.labels,
    watch.backup,
    simulate.simulate,
    train.train,
    detect.evaluate,
    detect.predict,
    export.export,
    study.study,
    detect.info,
):
    app.command()(command)


def main() -> None:
    # Imports and compiling make objects that last, which the default of 700 scans again and again.
    gc.set_threshold(GC_THRESHOLD)
    try:
        with shown_on(errors):
            app(prog_name="edgewarden")
    except InputError as error:
        complain(str(error))
        sys.exit(BAD_INPUT)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        complain(f"{place}{error.strerror or error}.")
        sys.exit(BAD_INPUT)
    finally:
        gc.freeze()  # or the interpreter scans them all once more as it exits
