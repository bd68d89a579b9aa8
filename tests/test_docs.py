"""The manual's examples run as printed."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from nearfield.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if re.search("```(python|sh)", page.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for command in re.findall(r"^nearfield ([a-z].*)$", page.read_text(), re.MULTILINE):
        result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(code, {})


def test_the_api_reference_is_current():
    assert (ROOT / "docs/api.md").read_text() == runpy.run_path(ROOT / "docs/make_api.py")["page"](), (
        "run docs/make_api.py"
    )


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_each_help_has_an_example(name):
    assert f"Example: nearfield {name}" in CliRunner().invoke(app, [name, "--help"]).output
