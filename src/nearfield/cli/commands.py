"""The commands. Nothing heavy is imported until one of them runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

import nearfield
from nearfield.cli.options import Choosing, Files, Metric, Reading, Run, grouped
from nearfield.cli.running import execute, read

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"nearfield {nearfield.__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Fast, exact classic learning algorithms for your own tables."""


@app.command(epilog="Example: nearfield outliers wine.csv --method lof -o scored.csv")
@grouped
def outliers(
    files: Files,
    run: Run,
    reading: Reading,
    choosing: Choosing,
    method: Annotated[str, typer.Option(help="lof (local outlier factor) or knn (distance to neighbours).")] = "lof",
    k: Annotated[int | None, typer.Option("-k", help="Neighbours: 20 for lof, 5 for knn.", show_default=False)] = None,
    metric: Metric = "euclidean",
    contamination: Annotated[float | None, typer.Option(help="The share of rows to flag, up to 0.5.")] = None,
) -> None:
    """Add outlier_score (higher is odder) and is_outlier to each row."""

    def job(**common: Any) -> Any:
        table = read(files, reading, run)
        choices = choosing.arguments(table.columns) | common
        return nearfield.jobs.outliers(table, method=method, k=k, metric=metric, contamination=contamination, **choices)

    execute(job, run, files)


@app.command(epilog="Example: nearfield neighbors wine.csv -k 3 -o pairs.csv")
@grouped
def neighbors(
    files: Files,
    run: Run,
    reading: Reading,
    choosing: Choosing,
    query: Annotated[str | None, typer.Option(metavar="FILE", help="Find neighbours for these rows instead.")] = None,
    k: Annotated[int, typer.Option("-k", help="Neighbours for each row.")] = 5,
    metric: Metric = "euclidean",
) -> None:
    """List each row's nearest rows and their distances."""

    def job(**common: Any) -> Any:
        table, asked = read(files, reading, run), None if query is None else read([query], reading, run)
        return nearfield.jobs.neighbors(table, asked, k=k, metric=metric, **choosing.arguments(table.columns), **common)

    execute(job, run, [*files, query] if query else files)


@app.command(epilog="Example: nearfield predict wine.nf new.csv -o scored.csv")
@grouped
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from --save.", show_default=False)],
    files: Files,
    run: Run,
    reading: Reading,
) -> None:
    """Apply a saved model to new rows."""
    execute(lambda **common: nearfield.jobs.predict(model, read(files, reading, run), **common), run, [model, *files])
