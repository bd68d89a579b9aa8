"""Q-learning's steps, and the exact solver."""

from functools import partial

import numpy as np
from case import Case, once
from scipy import sparse

STEPS = 1_000_000
STATES, ACTIONS, OUTCOMES = 1_000_000, 4, 3


def _taxi_return(policy):
    from nearfield import MDP

    return lambda: MDP.from_gymnasium("Taxi-v4").evaluate(policy, 1, 200)


def _our_steps():
    from nearfield import MDP, QLearning

    mdp = once("Taxi", lambda: MDP.from_gymnasium("Taxi-v4"))
    return _taxi_return(QLearning(n_steps=STEPS).fit(mdp).policy_)


def _usual_loop():
    import gymnasium

    env, rng = once("Taxi", lambda: gymnasium.make("Taxi-v4")), np.random.default_rng(0)
    Q, state = np.zeros((500, 6)), env.reset(seed=0)[0]
    for _ in range(STEPS):
        action = int(rng.integers(6) if rng.random() < 0.1 else Q[state].argmax())
        arrival, reward, has_ended, is_cut, _ = env.step(action)
        Q[state, action] += 0.5 * (reward + 0.99 * Q[arrival].max() * (not has_ended) - Q[state, action])
        state = env.reset()[0] if has_ended or is_cut else arrival
    return _taxi_return(Q.argmax(axis=1))


def _problem(reach, count=STATES):
    """Each move leads to a few states within `reach` of its own."""
    rng, rows = np.random.default_rng(0), np.arange(count * ACTIONS * OUTCOMES)
    states, actions = np.divmod(rows // OUTCOMES, ACTIONS)
    arrivals = (states + rng.integers(-reach, reach + 1, len(rows))) % count
    chances, rewards = (
        rng.dirichlet([1] * OUTCOMES, count * ACTIONS).ravel(),
        rng.random(count * ACTIONS).repeat(OUTCOMES),
    )
    return ({"state": states, "action": actions, "next_state": arrivals, "probability": chances, "reward": rewards},)


def _our_solve(table):
    from nearfield import MDP

    return once("model", lambda: MDP.from_transitions(table)).solve(0.95).values


def _quantecon(table):
    """Modified policy iteration is its fastest method here, and 1e-8 is still looser than nearfield's tolerance."""
    from quantecon.markov import DiscreteDP

    def build():
        P = sparse.csr_matrix(
            (table["probability"], table["next_state"], np.arange(0, len(table["state"]) + 1, OUTCOMES))
        )
        return DiscreteDP(
            table["reward"][::OUTCOMES].copy(),
            P,
            0.95,
            *(table[name][::OUTCOMES].copy() for name in ("state", "action")),
        )

    return once("model", build).solve("mpi", epsilon=1e-8).v


FEATURES = {
    "decisions": [
        Case(
            "Q-learning, 1M steps of Taxi",
            tuple,
            {"nearfield": _our_steps, "NumPy loop": _usual_loop},
            lambda ours, theirs: ours >= theirs - 1e-9,
        ),
        *(
            Case(
                f"Solve, 1M states, moves to {name}",
                partial(_problem, reach),
                {"nearfield": _our_solve, "QuantEcon": _quantecon},
                partial(np.allclose, rtol=0, atol=1e-7),
            )
            for name, reach in (("any", STATES // 2), ("near ones", 50))
        ),
    ]
}
