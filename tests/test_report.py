"""Reports, in Chromium where there is one."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import run
from playwright.sync_api import sync_playwright
from samples import tastes

from nearfield import jobs

pytestmark = pytest.mark.usefixtures("scratch_folder")
EXAMPLES = Path(__file__).parents[1] / "examples"
NASTY = "<b>粗</b></script><a href=x>\x1b[31m%{x}"
SHOWN = NASTY.replace("\x1b", "\\x1b")


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser):
    """Opens a report, and checks that its figures draw, its console is clean and nothing is fetched."""
    page, complaints = browser.new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or complaints.append(request.url))

    def open_report(name="page.html"):
        page.goto(Path(name).resolve().as_uri())
        page.wait_for_selector("body.drawn")
        figures = page.locator(".figure").all()
        assert figures and all(figure.locator(".trace path, .hm image").count() for figure in figures)
        return page

    yield open_report
    page.close()
    assert not complaints


@pytest.mark.parametrize(
    ("command", "title"),
    [
        ("outliers orders.csv", "The oddest rows"),
        ("cluster wine.csv --method dbscan --eps 2.5", "The choice of eps"),
        ("cluster wine.csv --method optics", "Reachability"),
        ("cluster wine.csv --method som", "U-matrix"),
        ("neighbors wine.csv", "The nearest neighbour"),
        ("classify wine.csv --target cultivar", "Confusion matrix"),
        ("regress wine.csv --target alcohol", "Residuals"),
        ("recommend ratings.csv", "Some users"),
        ("forecast visits.csv --lookback 14", "Backtest"),
        ("qlearn rooms.csv --goal 5", "The states"),
        ("qlearn maze.txt", "The maze"),
    ],
)
def test_every_command_has_a_report(opened, command, title):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    job, file = command.split()[:2]
    printed = run(*command.split(), "--report", "page.html", "--save", "m.nf", "-o", "o.csv").stdout
    page = opened()
    assert page.locator("h1").inner_text() == printed.splitlines()[0] and title in page.locator("h2").all_inner_texts()
    assert page.locator("pre").inner_text() == f"nearfield {command} --report page.html --save m.nf -o o.csv"
    if "--method" not in command:
        run("predict", "m.nf", "o.csv" if job == "qlearn" else file, "--report", "page.html", "-o", "p.csv")
        opened()


def nasty_results():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({NASTY: np.r_[rng.normal(size=99), 50], "重量": rng.normal(size=100)})
    labels = np.where(frame["重量"] > 0, NASTY, "普通")
    yield jobs.outliers(frame.assign(id=[f"{NASTY}{number}" for number in range(100)]))
    yield jobs.cluster(frame, k=2)
    yield jobs.classify(frame.assign(kind=labels), "kind", method="knn")
    yield jobs.recommend(
        tastes(20, 8).replace({"user": {"u0": NASTY}}).assign(item=lambda rows: NASTY + rows["item"].astype(str))
    )
    yield jobs.forecast(frame[:20].assign(series=np.repeat([NASTY, "乙"], 10)), 2, target=NASTY)
    yield jobs.qlearn(pd.DataFrame([[0, 1], [1, 0]], [NASTY, "乙"], [NASTY, "乙"]))


def test_users_text_stays_text(opened):
    for result in nasty_results():
        result.write_report("page.html")
        page = opened()
        assert "<b>粗</b>" in page.locator("main").inner_text() and "\x1b" not in page.locator("main").inner_text()
        assert not page.locator("main b, .main-svg a, .main-svg tspan[style*=bold]").count()


def test_tooltips_show_text_as_text(opened):
    next(nasty_results()).write_report("page.html")
    page = opened()
    page.evaluate("Plotly.Fx.hover(document.querySelector('.figure'), [{curveNumber: 1, pointNumber: 0}])")
    assert SHOWN in page.locator(".hovertext").text_content()


def test_sampling_keeps_the_top_outliers_and_small_clusters():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.uniform(size=(60_000, 2)), rng.normal(9, 0.001, (6, 2)), [[-7, 7]]])
    flagged = jobs.outliers(X, method="knn", top=3).figures[0].data[1]
    assert len(flagged.x) == 3 and -7 in flagged.x
    drawn = jobs.cluster(X, eps=0.02, scale="none").figures[0].data
    assert [len(trace.x) for trace in drawn[::2]] == [1, 6] and len(drawn[1].x) < 4000


@pytest.mark.parametrize(
    ("job", "columns", "options"),
    [
        ("outliers", {"x": [0, 1, 3, 7, 20]}, {}),
        ("outliers", {"x": [1.0] * 5}, {"columns": ["x"]}),
        ("cluster", {"x": [0, 10, 25]}, {"eps": 0.01}),
        (
            "cluster",
            {"lat": [50, 50.001, 51], "lon": [8, 8, 9]},
            {"geo": ["lat", "lon"], "eps": "1km", "min_samples": 2},
        ),
        ("cluster", {"pet": ["cat", "dog"] * 5}, {}),
        ("classify", {"x": [0, 1, 3], "y": list("aab")}, {"target": "y"}),
        ("regress", {"x": [0, 1, 3], "y": [1, 2, 5]}, {"target": "y"}),
        ("recommend", {"user": [1, 2], "item": [1, 2]}, {}),
        ("recommend", {"user": [1, 1, 2, 2], "item": [1, 2, 1, 2]}, {}),
        ("forecast", {"y": [3.0]}, {}),
    ],
)
def test_tiny_tables_have_reports(job, columns, options):
    result = getattr(jobs, job)(pd.DataFrame(columns), **options)
    assert result.figures and result._repr_html_().startswith("<iframe")


def test_a_report_cannot_overwrite_an_input_or_another_output():
    assert "input" in run("cluster", "in.csv", "--report", "in.csv", text="x\n1\n2\n", status=2).stderr
    assert "same file" in run("cluster", "in.csv", "--report", "o.csv", "-o", "o.csv", status=2).stderr
