"""The `outliers` job."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

import nearfield
from nearfield.checks import check_choice, check_count
from nearfield.compute.arrays import Array
from nearfield.jobs.common import (
    HIGHLIGHTS,
    Names,
    encode,
    fit_encoder,
    get_frame,
    identifier,
    renamings,
    summarise,
    usable_k,
)
from nearfield.jobs.result import Result
from nearfield.tables.frames import with_answers


def outliers(
    table: Any,
    *,
    method: str = "lof",
    k: int | None = None,
    metric: str = "euclidean",
    contamination: float | None = None,
    columns: Names = None,
    exclude: Names = None,
    categorical: Names = None,
    scale: str | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Result:
    """Add `outlier_score` (higher is odder) and `is_outlier` to each row.

    The arguments are the options of `nearfield outliers`.
    """
    check_choice(method, "--method", ("lof", "knn"))
    frame, notes = get_frame(table), list[str]()
    k = usable_k(check_count({"lof": 20, "knn": 5}[method] if k is None else k, "-k"), len(frame) - 1, notes)
    # LOF tells ties from rounding by the size of the values, which centring would hide.
    choices = {"columns": columns, "exclude": exclude, "categorical": categorical, "center": metric == "cosine"}
    encoder = fit_encoder(frame, metric, scale, n_jobs=threads, **choices)
    options: Any = {
        "metric": metric,
        "contamination": "auto" if contamination is None else contamination,
        "n_jobs": threads,
    }
    model = (
        nearfield.LocalOutlierFactor(k, novelty=True, **options)
        if method == "lof"
        else nearfield.KNNOutlierDetector(k, **options)
    )
    model.fit(encode(encoder, frame, metric))
    pipeline = Pipeline([("encoder", encoder), ("model", model)])
    return flag_rows(
        "outliers", frame, model.outlier_scores_, pipeline, encoder, notes, method=method, k=k, metric=metric
    )


def flag_rows(
    job: str, frame: pd.DataFrame, scores: Array, model: Any, encoder: Any, notes: list[str], **facts: Any
) -> Result:
    threshold = -(model[-1] if isinstance(model, Pipeline) else model).offset_
    flags = scores > threshold
    table, names = with_answers(frame, {"outlier_score": scores, "is_outlier": flags})
    headline = f"{flags.sum():,} of {len(frame):,} rows are outliers, with a score above {threshold:.4g}."
    facts |= {"outliers": int(flags.sum()), "threshold": threshold, "added": list(names.values())}
    summary = summarise(job, headline, frame, encoder, notes + renamings(names), **facts)
    top = np.argpartition(-scores, min(HIGHLIGHTS, len(scores)) - 1)[:HIGHLIGHTS]
    top = top[np.lexsort((top, -scores[top]))]
    label = identifier(encoder, frame)
    shown = [*names.values(), *([] if label is None else [label]), *(name for name in frame.columns if name != label)]
    return Result(table, summary, model, table.iloc[top][shown].set_axis(pd.Index(top + 1, name="row")))
