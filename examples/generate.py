"""Writes the example tables: `python examples/generate.py`."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_wine


def wine():
    data = load_wine(as_frame=True)
    return data.data.assign(cultivar=np.array(["A", "B", "C"])[data.target])


def orders(count=300):
    rng = np.random.default_rng(0)
    product = rng.choice(["bolts", "cable", "paint", "timber"], count)
    quantity = rng.poisson(12, count) + 1
    price = pd.Series(product).map({"bolts": 4.2, "cable": 18.5, "paint": 27.0, "timber": 9.9})
    frame = pd.DataFrame(
        {
            "order_id": [f"{number:06d}" for number in rng.choice(90_000, count, replace=False)],
            "date": pd.Timestamp("2025-01-01") + pd.to_timedelta(np.sort(rng.integers(365, size=count)), "D"),
            "country": rng.choice(["BW", "NA", "ZA"], count),
            "product": product,
            "quantity": quantity,
            "total": (quantity * price * rng.normal(1, 0.04, count)).round(2),
            "days_to_ship": pd.array(rng.poisson(3, count), "Int64"),
        }
    )
    frame.loc[rng.choice(count, 9, replace=False), "days_to_ship"] = None
    frame.loc[41, "total"] *= 100  # Three planted mistakes.
    frame.loc[150, "quantity"] = 90
    frame.loc[222, "days_to_ship"] = 31
    return frame


if __name__ == "__main__":
    wine().to_csv(Path(__file__).with_name("wine.csv"), index=False)
    orders().to_csv(Path(__file__).with_name("orders.csv"), index=False, float_format="%.2f")
