"""Runs the command in this process, in the current folder."""

import io
import json
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from nearfield.cli.commands import app


def run(*arguments, text=None, status=0):
    if text is not None:
        Path("in.csv").write_text(text)
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def table(*arguments, **options):
    return pd.read_csv(io.StringIO(run(*arguments, **options).stdout))


def summary(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)
