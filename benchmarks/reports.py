"""The size of reports on a million rows, and how long Chromium takes to draw them: `python benchmarks/reports.py`."""

import shutil
import tempfile
import time
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from nearfield import jobs

X = datasets.blobs(1_000_000, 6)
TABLE = pd.DataFrame(X).assign(y=np.sin(X[:, 0]) + X[:, 1] / 5)
CLICKS = datasets.clicks(20_000, 5000, 1_000_000).tocoo()
JOBS = {
    "outliers": lambda: jobs.outliers(X, contamination=0.01),
    "cluster": lambda: jobs.cluster(X),
    "cluster, thousands": lambda: jobs.cluster(X[:, :2], eps=0.002),
    "classify": lambda: jobs.classify(TABLE.assign(y=TABLE["y"] > 0), "y"),
    "regress": lambda: jobs.regress(TABLE, "y"),
    "recommend": lambda: jobs.recommend(pd.DataFrame({"user": CLICKS.row, "item": CLICKS.col})),
    "forecast": lambda: jobs.forecast(datasets.trending(10_000, 100, 12), 12, wide=True),
}

if __name__ == "__main__":
    print("| Job | Its seconds | Writing the page | MB | Opening it |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser, path = playwright.chromium.launch(executable_path=shutil.which("chromium")), Path(folder, "page.html")
        for name, job in JOBS.items():
            page, start = browser.new_page(), time.perf_counter()
            result, done = job(), time.perf_counter()
            result.write_report(path)
            written = time.perf_counter()
            page.goto(path.as_uri())
            page.wait_for_selector("body.drawn")
            cells = done - start, written - done, path.stat().st_size / 1e6, time.perf_counter() - written
            print(f"| {name} | {' | '.join(f'{cell:.1f}' for cell in cells)} |", flush=True)
            page.close()
