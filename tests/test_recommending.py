import numpy as np
import pandas as pd
import pytest
from command import run, summary, table
from samples import tastes

from nearfield import jobs

pytestmark = pytest.mark.usefixtures("scratch_folder")


def test_from_a_file_to_lists_titles_and_a_saved_model():
    tastes().rename(columns={"user": "userId", "item": "movieId"}).iloc[:, ::-1].to_csv("in.csv", index=False)
    pd.DataFrame({"movieId": range(60), "title": [f"Film {i}" for i in range(60)]}).to_csv("films.csv", index=False)
    found = summary("recommend", "in.csv", "--items", "films.csv", "-o", "top.csv", "--save", "m.nf")
    assert found["kind"] == "ratings" and found["rmse"] < 0.6 * found["baseline_rmse"] and found["beats_baseline"]
    top = pd.read_csv("top.csv")
    assert len(top) == 2000 and (top["title"] == "Film " + top["item"].astype(str)).all()
    one = table("recommend", "in.csv", "--items", "films.csv", "--for", "u3", "--for", "new", "-n", 3)
    assert list(one["item"][:3]) == list(top["item"][top["user"] == "u3"][:3])
    assert one["because"][:3].str.startswith("Film").all() and list(one["fallback"]) == [False] * 3 + [True] * 3
    scored = table("predict", "m.nf", "in.csv", text="userId,movieId\nu2,4\nu2,5\nu2,777\n")
    assert scored["prediction"][0] > 3.5 > scored["prediction"][1] and list(scored["fallback"]) == [False, False, True]
    assert list(table("predict", "m.nf", "in.csv", text="userId\nu3\nu4\n")["item"][:3]) == list(one["item"][:3])


def test_a_grid_gives_the_long_files_result():
    long = tastes().assign(
        user=lambda frame: frame["user"].str[1:].astype(int) + 1, item=lambda frame: frame["item"] + 1
    )
    grid = long.pivot(index="user", columns="item", values="rating")
    pd.concat([grid.count(axis=1), grid.fillna(99)], axis=1).to_csv("in.csv", index=False, header=False)
    assert "--missing 99" in run("recommend", "in.csv", status=2).stderr
    expected = jobs.recommend(long).table
    pd.testing.assert_frame_equal(table("recommend", "in.csv", "--missing", 99), expected)
    assert list(jobs.recommend(grid.add_prefix("film ").reset_index()).table["user"]) == list(expected["user"])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (lambda rng, n: rng.integers(1, 6, n), "ratings"),
        (lambda rng, n: rng.uniform(-10, 10, n), "ratings"),
        (lambda rng, n: rng.geometric(0.6, n), "counts"),
        (lambda rng, n: rng.lognormal(4, 1.5, n).round(), "counts"),
        (lambda rng, n: rng.integers(0, 2, n), "counts"),
    ],
)
def test_ratings_are_told_from_counts(values, kind):
    frame = tastes(30)
    assert (
        jobs.recommend(frame.assign(rating=values(np.random.default_rng(0), len(frame))).to_numpy()).summary["kind"]
        == kind
    )


def test_the_latest_rating_counts_and_the_split_is_by_time():
    frame = tastes().assign(time=lambda frame: np.arange(len(frame)))
    stale = frame[:500].assign(rating=1.0, time=-1)
    plain, repeated = jobs.recommend(frame), jobs.recommend(pd.concat([frame, stale]))
    assert repeated.summary["repeats"] == 500 and repeated.summary["split"] == "time"
    pd.testing.assert_frame_equal(plain.table, repeated.table)
    assert plain.summary["ndcg"] != jobs.recommend(frame, time_column="none").summary["ndcg"]


def test_noise_does_not_beat_popularity():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"user": rng.integers(300, size=6000), "item": rng.geometric(0.03, 6000)})
    assert not jobs.recommend(frame).summary["beats_baseline"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,rating\n1,2,3\n,3,4\n2,2,5\n", "missing ids"),
        ("user,item,rating\n1,2,3\n1,3,good\n2,2,5\n", "'good'"),
        ("user,item,clicks\n1,2,3\n1,3,-4\n2,2,5\n", "negative"),
        ("user,item id,product id\n1,2,3\n1,3,4\n", "--item-column"),
    ],
)
def test_bad_tables(text, message):
    assert message in run("recommend", "in.csv", text=text, status=2).stderr


@pytest.mark.parametrize(
    ("names", "roles"),
    [
        ("user sku_code units week store", ["user", "sku_code", "units"]),
        ("user item my_rating votes", ["user", "item", "my_rating"]),
        ("user item purchase_id", ["user", "item", None]),
        ("user item user_session_id", ["user", "item", None]),
        ("customer description stock quantity", ["customer", "description", "quantity"]),
    ],
)
def test_columns_are_not_misread(names, roles):
    rng, names = np.random.default_rng(0), names.split()
    frame = pd.DataFrame({name: rng.integers(1, top, 40) for name, top in zip(names, [9, 30, 5, 50, 4], strict=False)})
    found = jobs.recommend(frame, method="popular").summary
    assert [found[f"{role}_column"] for role in ("user", "item", "value")] == roles


@pytest.mark.parametrize("corner", ["user", None])
def test_a_pivot_with_numbers_for_items(corner):
    long = tastes(40).assign(
        user=lambda frame: frame["user"].str[1:].astype(int), item=lambda frame: frame["item"] + 101
    )
    long.pivot(index="user", columns="item", values="rating").rename_axis(corner).to_csv("in.csv")
    pd.testing.assert_frame_equal(table("recommend", "in.csv"), jobs.recommend(long).table)
