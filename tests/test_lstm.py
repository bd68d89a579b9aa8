import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from nearfield.forecast.adam import Adam
from nearfield.forecast.network import Batch, Network, Shape, initial_weights

shapes = st.builds(
    Shape,
    st.integers(1, 9),
    st.sampled_from([1, 7, 16, 40]),
    st.integers(1, 3),
    st.integers(0, 9),
    st.sampled_from([1, 5, 70]),
)


def example(seed, shape, rows, steps, dtype):
    rng = np.random.default_rng(seed)
    weights = initial_weights(shape, rng, dtype)
    head = shape.split(weights)[-1]
    head[: shape.depths()[-1]] = rng.normal(size=(shape.depths()[-1], head.shape[1]))
    head[shape.units : shape.padded] = 0
    sizes = (rows, steps, shape.inputs), (rows, shape.skips), (rows, shape.outputs), (rows, shape.outputs)
    return weights, Batch(*(rng.normal(size=size).astype(dtype) for size in sizes))


def plain_lstm(shape, weights, batch):
    *layers, head = (table[:depth] for table, depth in zip(shape.split(weights), shape.depths(), strict=True))
    sequence, ones = list(batch.steps.swapaxes(0, 1)), np.ones((len(batch.steps), 1))
    for W in layers:
        h = c = np.zeros((len(ones), shape.padded))
        for t, x in enumerate(sequence):
            i, f, g, o = np.split(np.hstack([h, x, ones]) @ W, 4, axis=1)
            c = expit(f) * c + expit(i) * np.tanh(g)
            sequence[t] = h = expit(o) * np.tanh(c)
    return (np.hstack([h, batch.skips, ones]) @ head)[:, : shape.outputs]


@given(st.integers(0, 2**32), shapes, st.integers(1, 110), st.integers(1, 12))
def test_forward_equals_the_equations(seed, shape, rows, steps):
    weights, batch = example(seed, shape, rows, steps, np.float32)
    assert_allclose(Network(shape, 2, 3).load(weights).predict(batch), plain_lstm(shape, weights, batch), atol=2e-5)


@settings(max_examples=30)
@given(st.integers(0, 2**32), shapes, st.sampled_from([1, 7, 60]), st.sampled_from([1, 4, 30]))
def test_gradients_equal_finite_differences(seed, shape, rows, steps):
    weights, batch = example(seed, shape, rows, steps, np.float64)
    network, rng = Network(shape, 2, 2, np.float64).load(weights), np.random.default_rng(seed)
    network.gradient(batch._replace(steps=batch.steps + 1))  # Leftovers in the buffers must not count.
    gradient = network.gradient(batch).copy()
    assert_array_equal(gradient, Network(shape, 1, 2, np.float64).load(weights).gradient(batch))
    for table in range(shape.layers + 1):
        direction = np.zeros(len(weights))
        shape.split(direction)[table][:] = rng.normal(size=shape.tables()[table])
        ahead, behind = (
            np.abs(plain_lstm(shape, weights + nudge * direction, batch) - batch.targets) for nudge in (1e-8, -1e-8)
        )
        assert gradient @ direction == pytest.approx(
            ((ahead - behind) * batch.weights).sum() / 2e-8, rel=1e-4, abs=1e-5
        )


@given(st.integers(0, 2**32), st.sampled_from([0.01, 10]))
def test_adam_equals_the_textbook_with_clipping(seed, size):
    rng = np.random.default_rng(seed)
    expected, mean, square = rng.normal(size=64), 0, 0
    adam = Adam(expected.astype(np.float32))
    for step in range(1, 6):
        gradient = rng.normal(0, size, 64).astype(np.float32)
        adam.step(gradient, 0.01, 0.1, 0.5)
        gradient = gradient / max(1, np.linalg.norm(gradient))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        rate = 0.01 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        expected = expected * 0.999 - rate * mean / (np.sqrt(square) + 1e-8)
    assert_allclose(adam.weights, expected, atol=1e-5)
