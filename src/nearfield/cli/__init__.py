"""The `nearfield` command: arguments in, a job called, and its summary or error out."""

import gc

from nearfield.cli.startup import start_quickly


def main() -> None:
    start_quickly()
    from nearfield.cli.commands import app

    try:
        app(prog_name="nearfield")
    finally:
        gc.freeze()  # So that the last collection, as Python ends, has nothing to do.
