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


def ratings(users=120, items=40):
    rng = np.random.default_rng(0)
    liking = rng.normal(size=(users, 2)) @ rng.normal(size=(items, 2)).T + rng.normal(0, 0.4, items)
    rows, columns = np.nonzero(rng.random(liking.shape) < 0.55 / (1 + np.exp(-liking)))
    stars = (3 + 0.8 * liking[rows, columns] + rng.normal(0, 0.4, len(rows))).round().clip(1, 5).astype(int)
    return pd.DataFrame({"user": rows + 1, "item": [f"item {column + 1}" for column in columns], "rating": stars})


def visits(days=540):
    rng, steps = np.random.default_rng(0), np.arange(days)
    weekly = np.array([0, 0.03, 0.05, 0.08, 0.2, 0.45, 0.3])[steps % 7]
    swings = np.convolve(rng.normal(0, 0.03, days + 20), 0.8 ** np.arange(21), "valid")
    counts = (400 * np.exp(0.0012 * steps + weekly + swings)).round().astype(int)
    return pd.DataFrame({"date": pd.date_range("2024-01-01", periods=days), "visits": counts})


if __name__ == "__main__":
    for make in (wine, orders, ratings, visits):
        path = Path(__file__).with_name(f"{make.__name__}.csv")
        make().to_csv(path, index=False, float_format="%.2f" if make is orders else None)
