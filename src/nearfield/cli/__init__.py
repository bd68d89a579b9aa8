"""The `nearfield` command: arguments in, a job called, and its summary or error out."""

from nearfield.cli.commands import app


def main() -> None:
    app(prog_name="nearfield")
