"""The `nearfield` command: arguments in, a job called, and its summary or error out."""

from nearfield.cli.startup import quickly


def main() -> None:
    with quickly():
        from nearfield.cli.commands import app

        app(prog_name="nearfield")
