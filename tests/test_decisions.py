import itertools
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from command import run, summary, table
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from nearfield import MDP, QLearning

pytestmark = pytest.mark.usefixtures("scratch_folder")
EXAMPLES = Path(__file__).parents[1] / "examples"
ROOMS = np.loadtxt(EXAMPLES / "rooms.csv", delimiter=",")
X = -np.inf
EPISODIC = [
    [X, X, X, X, 80, X],
    [X, X, X, 64, X, 100],
    [X, X, X, 64, X, X],
    [X, 80, 51.2, X, 80, X],
    [64, X, X, 64, X, 100],
    [X] * 6,
]
ENDLESS = [*(5 * np.array(EPISODIC[:5])), [X, 400, X, X, 400, 500]]
COLUMNS = ["state", "action", "next_state", "probability", "reward"]


@pytest.mark.parametrize(("goals", "expected"), [([5], EPISODIC), (None, ENDLESS)])
@pytest.mark.parametrize("options", [{}, {"learning_rate": 1}, {"learning_rate": 0.3}, {"double": True}])
def test_the_rooms(goals, expected, options):
    mdp = MDP.from_reward_matrix(ROOMS, goals)
    model = QLearning(0.8, **options).fit(mdp)
    assert_allclose(model.q_table_, expected, atol=1e-6)
    assert_allclose(mdp.q_table(0.8), expected, atol=1e-6)
    assert model.route(2) in ([2, 3, 1, 5], [2, 3, 4, 5]) and model.predict(0) == 4 and model.converged_


@pytest.mark.parametrize("is_fitted", [False, True])
def test_the_hand_trace(is_fitted):
    model = QLearning(0.8, 1, n_steps=0)
    if is_fitted:
        model.fit(MDP.from_reward_matrix(ROOMS, 5))
    assert [model.update(a, b, ROOMS[a, b], b) for a, b in [(1, 5), (3, 1), (0, 4), (4, 3)]] == [100, 80, 0, 64]


def random_problem(seed, size, outcomes):
    """Two actions in each state. State `size` ends the episode, and a move can always lead there."""
    rng = np.random.default_rng(seed)
    P, R = np.zeros((size, 2, size + 1)), rng.normal(size=(size, 2, size + 1)).round(1)
    for row in P.reshape(-1, size + 1):
        np.add.at(
            row,
            [*rng.integers(size, size=outcomes - 1), size if outcomes > 1 else rng.integers(size + 1)],
            rng.dirichlet([3] * outcomes),
        )
    places = np.nonzero(P)
    return P, R, MDP.from_transitions(pd.DataFrame(dict(zip(COLUMNS, [*places, P[places], R[places]], strict=True))))


@given(
    st.integers(0, 2**32), st.integers(1, 6), st.sampled_from([(1, 0.0), (1, 0.9), (1, 0.9999), (3, 0.99), (3, 1.0)])
)
def test_solve_equals_the_best_of_all_policies(seed, size, kind):
    (outcomes, discount), rows = kind, np.arange(size)
    P, R, mdp = random_problem(seed, size, outcomes)

    def values(policy):
        return np.linalg.solve(np.eye(size) - discount * P[rows, policy, :size], (P * R).sum(axis=2)[rows, policy])

    best, found = (
        np.max([values(list(each)) for each in itertools.product([0, 1], repeat=size)], axis=0),
        mdp.solve(discount),
    )
    for ours in (found.values[:size], values(found.policy[:size]), mdp.values(found.policy, discount)[:size]):
        assert_allclose(ours, best, rtol=1e-7, atol=1e-7)
    limited = np.zeros(size + 1)
    for _ in range(3):
        limited[:size] = (P * (R + discount * limited)).sum(axis=2)[rows, found.policy[:size]]
    assert_allclose(mdp.values(found.policy, discount, 3)[:size], limited[:size], atol=1e-9)


@pytest.mark.parametrize("goals", [None, range(50)])
def test_a_large_problem_meets_the_bellman_equation_on_any_threads(goals):
    rng, size = np.random.default_rng(0), 30_000
    rows = np.arange(6 * size)
    parts = (
        rows // 6,
        rows // 3 % 2,
        rng.integers(size, size=len(rows)),
        np.full(len(rows), 1 / 3),
        rng.random(len(rows)),
    )
    mdp = MDP.from_transitions(dict(zip(COLUMNS, parts, strict=True)), goals)
    values, policy = mdp.solve(0.95, n_jobs=1)
    assert_allclose(
        (parts[4] + 0.95 * values[parts[2]]).reshape(size, 2, 3).mean(axis=2).max(axis=1)[50:], values[50:], rtol=1e-9
    )
    assert_allclose(mdp.values(policy, 0.95), values, rtol=1e-9)
    assert (mdp.solve(0.95, n_jobs=3).values == values).all()


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([1, 3]), st.booleans())
def test_learning_approaches_the_exact_table(seed, outcomes, double):
    mdp = random_problem(seed, 5, outcomes)[2]
    model = QLearning(0.8, n_steps=1_000_000, double=double).fit(mdp)
    assert_allclose(model.q_table_, mdp.q_table(0.8), atol=0.1 if outcomes > 1 else 1e-9)


@pytest.mark.parametrize(
    ("name", "least"), [("FrozenLake-v1", 0.72), ("FrozenLake8x8-v1", 0.85), ("Taxi-v4", 7.8), ("CliffWalking-v1", -13)]
)
def test_gymnasiums_own_problems(name, least):
    found = summary("qlearn", f"gym:{name}")
    assert found.get("limited_return", found["return"]) >= least and found["gap"] <= 0.02 * abs(found["optimal_return"])


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1"])
def test_episodic_problems_without_a_discount(name):
    mdp = MDP.from_gymnasium(name)
    best = mdp.evaluate(mdp.solve(1).policy)
    assert best == pytest.approx(14 / 17 if "Lake" in name else -13)
    assert mdp.evaluate(QLearning(1).fit(mdp).policy_) == pytest.approx(best, rel=0.02)


def test_playing_uses_masks_tuples_and_boxes():
    env = gymnasium.make("Taxi-v4")
    taxi = QLearning(n_steps=60_000).fit(env)
    state, info = env.reset(seed=0)
    assert (np.isinf(taxi.q_table_[state]) >= (info["action_mask"] == 0)).all() and taxi.values_[state] > 0
    cards = QLearning(1, n_steps=20_000).fit(gymnasium.make("Blackjack-v1"))
    assert cards.predict((20, 10, 0)) == 0 and len(cards.predict([(20, 10, 0), (9, 7, 0)])) == 2
    assert summary("qlearn", "gym:CartPole-v1", "--steps", 30_000)["return"] > 60


class Corridor(gymnasium.Env):
    """Pays 1 for ever, but is cut after every step."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, False, True, {}


def test_a_cut_episode_still_looks_ahead():
    assert QLearning(0.9, n_steps=1000).fit(Corridor()).values_ == pytest.approx([10])
    assert QLearning(0.9, max_steps=1).fit(MDP.from_reward_matrix([[1]])).values_ == pytest.approx([10])


def test_illegal_moves_never_count_and_minus_one_can_be_a_reward():
    model = QLearning(0.5).fit(MDP.from_reward_matrix([[0, -1, 0], [-4, 0, -1], [0, 0, 0]], 2, illegal=0))
    assert_allclose(model.q_table_, [[X, -1.5, X], [-4.75, X, -1], [X] * 3])
    assert list(model.predict([0, 1, 2])) == [1, 2, None]


def test_a_log_never_recommends_what_it_has_not_shown():
    text = "state,action,reward,next_state,done\nhall,walk,-1,yard,no\nyard,run,-2,out,yes\nyard,run,-4,out,yes\n"
    found = table("qlearn", "in.csv", "--discount", 1, "--save", "m.nf", text=text).set_index("state")
    assert found.loc["hall"].tolist() == ["walk", -4] and pd.isna(found.loc["out", "action"])
    assert table("predict", "m.nf", "in.csv", text="state\nyard\nhall\n")["action"].tolist() == ["run", "walk"]


@pytest.mark.parametrize("discount", [0.99, 1])
def test_a_winding_maze_gives_its_shortest_path(discount):
    rows = ["." * 40 if row % 2 == 0 else "#" * 39 + "." if row % 4 == 1 else "." + "#" * 39 for row in range(41)]
    mdp = MDP.from_maze("S" + "\n".join(rows)[1:-1] + "G")
    model = QLearning(discount).fit(mdp)
    assert len(model.route((0, 0))) == 21 * 40 + 20
    assert_allclose(mdp.solve(discount).values, model.values_, rtol=1e-6)


@pytest.mark.parametrize("labels", [None, "columns", "both", "letters"])
def test_the_command_reads_a_matrix_with_or_without_names(labels):
    names = list("ABCDEF") if labels == "letters" else range(6)
    pd.DataFrame(ROOMS.astype(int), names, names).to_csv(
        "in.csv", header=bool(labels), index=labels in ("both", "letters")
    )
    found = table("qlearn", "in.csv", "--goal", names[5], "--discount", 0.8)
    assert list(found["state"]) == list(names) and list(found["value"]) == [80, 100, 64, 80, 100, 0]


@pytest.mark.parametrize(
    ("text", "options", "status", "message"),
    [
        ("0,1,2\n3,4,5\n", [], 2, "square"),
        ("state,action,next_state,probability,reward\na,go,b,0.5,1\na,go,a,0.3,0\n", [], 2, "sum to 0.8"),
        ("..#\n..G\n", [], 2, "no start"),
        ("S#G\n", [], 0, "cannot be reached"),
        ("-1,0,5\n-1,-1,-1\n0,-1,-1\n", [], 0, "no move from '1'"),
        ("-1,1,5\n1,-1,-1\n0,-1,-1\n", ["--goal", 2, "--discount", 1], 2, "infinite"),
        ("-1,3,5\n-2,-1,-1\n0,-1,-1\n", ["--goal", 2, "--discount", 1], 2, "infinite"),
        ("-2,-1\n-1,0\n", ["--goal", 1, "--discount", 1], 2, "infinite"),
        ("-1,0\n0,-1\n", ["--goal", 7], 2, "no state '7'"),
    ],
)
def test_awkward_problems(text, options, status, message):
    assert message in run("qlearn", "in.csv", *options, text=text, status=status).stderr


def test_without_gymnasium_the_install_command_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    assert "pip install gymnasium" in run("qlearn", "gym:Taxi-v4", status=2).stderr


@pytest.mark.parametrize(("cost", "best"), [(-3, 2), (-10, 0)])
def test_a_free_wait_keeps_no_value_that_was_too_high(cost, best):
    mdp = MDP.from_transitions(
        [("A", "wait", "A", 1, 0), ("A", "buy", "B", 1, 5), ("B", "pay", "T", 1, cost)], start="A"
    )
    assert (
        mdp.solve(1).values[0]
        == mdp.evaluate(mdp.solve(1).policy)
        == mdp.evaluate(QLearning(1).fit(mdp).policy_)
        == best
    )


def test_a_loop_whose_rewards_cancel():
    rows = [("A", "a", "B", 1, 1), ("B", "a", "A", 1, -1), ("A", "q", "T", 1, 0), ("B", "q", "T", 1, -5)]
    assert list(MDP.from_transitions(rows).solve(1).values) == [0, -1, 0]


def test_labels_and_columns_as_people_type_them():
    text = 'state,action,next_state,transition_probability,reward\n"1,1",go,"1,10",9/10,10\n"1,1",go,"1,2",1/10,-10\n'
    assert table("qlearn", "in.csv", text=text).set_index("state")["value"].to_dict() == pytest.approx(
        {"1,1": 8, "1,10": 0, "1,2": 0}, abs=0.1
    )
    for maze in (
        "S  \n## \nG  \n",
        "S\n##\nG  \n",
        "\n    S..\n    ##.\n    G..\n    ",
        "S . .\n# # .\nG . .",
        "S,,\n#,#,\nG,,",
    ):
        assert len(QLearning().fit(MDP.from_maze(maze)).route((0, 0))) == 7
    with pytest.raises(ValueError, match="from_reward_matrix"):
        QLearning().fit(ROOMS[:4, :4])


def test_a_rare_disaster_is_not_missed():
    rows = [("A", "safe", "T", 1, 1), ("A", "risky", "T", 1 - 1e-6, 2), ("A", "risky", "X", 1e-6, -1e8)]
    assert QLearning(0.5).fit(MDP.from_transitions(rows)).predict("A") == "safe"


@pytest.mark.parametrize("discount", [0.9, 1])
@pytest.mark.parametrize("problem", ["Taxi-v4", "FrozenLake-v1"])
def test_each_prediction_is_the_policys_action(problem, discount):
    model = QLearning(discount, n_steps=100_000).fit(MDP.from_gymnasium(problem))
    policy = [None if place < 0 else model.actions_[place] for place in model.policy_]
    assert [model.predict(state) for state in model.states_] == model.predict(model.states_).tolist() == policy
