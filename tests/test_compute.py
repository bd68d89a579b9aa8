import naive
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from samples import tables

from nearfield.compute.elementary import POWER_ERROR, exp2, tanh
from nearfield.compute.quantise import UNDERFLOW, Quantiser
from nearfield.compute.simd import load, store
from nearfield.compute.tile import LANES, ROWS, tile, to_panels

seeds = st.integers(0, 2**32)


@njit
def vector_power(x, p):
    result = np.empty(32)
    store(result, 0, load(x, 0, 32) ** p)
    return result


@given(seeds, st.sampled_from([0.01, 0.5, 1.5, 3.0, 4.0, 7.25, 100.0]))
def test_vector_power_is_within_its_stated_error(seed, p):
    x = 10 ** (np.random.default_rng(seed).uniform(-270, 270, 32) / max(p, 1))
    x[:2] = 0, 1
    assert_allclose(vector_power(x, p), x**p, rtol=POWER_ERROR * max(p, 1))


@njit
def vector_functions(x):
    result = np.empty((2, 32), x.dtype)
    store(result, 0, exp2(load(x, 0, 32)))
    store(result, 32, tanh(load(x, 0, 32)))
    return result


@given(seeds, st.sampled_from([np.float32, np.float64]), st.sampled_from([0.01, 3, 100]))
def test_exp2_and_tanh_are_within_a_few_ulps(seed, dtype, reach):
    x, ulp = np.random.default_rng(seed).uniform(-reach, reach, 32).astype(dtype), np.finfo(dtype).eps
    assert_allclose(vector_functions(x)[0], 2.0 ** x.astype(float), rtol=3 * ulp)
    assert_allclose(vector_functions(x)[1], np.tanh(x.astype(float)), rtol=0, atol=4 * ulp)


@njit
def tile_products(panels, rows):
    result = np.empty((ROWS, LANES), rows.dtype)
    for row, products in enumerate(tile(panels, 0, rows, 0)):
        store(result, row * LANES, products)
    return result.view(np.int32)


@given(seeds, st.integers(1, 40))
def test_the_tile_multiplies_exactly(seed, pairs):
    rng = np.random.default_rng(seed)
    rows, others = (rng.integers(-5000, 5000, (count, 2 * pairs), np.int16) for count in (ROWS, LANES))
    panels = np.ascontiguousarray(others.view(np.int32).T[None])
    assert_array_equal(tile_products(panels, rows.view(np.int32)), rows.astype(int) @ others.T.astype(int))


@given(seeds, st.integers(1, 40))
def test_the_tile_multiplies_unsigned_by_signed_bytes(seed, words):
    rng = np.random.default_rng(seed)
    rows, others = (
        rng.integers(-128, 128, (ROWS, 4 * words), np.int8),
        rng.integers(0, 256, (LANES, 4 * words), np.uint8),
    )
    panels = np.ascontiguousarray(others.view(np.uint32).T[None])
    assert_array_equal(tile_products(panels, rows.view(np.uint32)), rows.astype(int) @ others.T.astype(int))


@given(tables(rows=(2, 33, 200), columns=(1, 2, 9, 40, 301)), st.sampled_from([np.int8, np.int16]))
def test_quantised_rows_bound_the_squared_distance_from_below(data, kind):
    X, Q = data
    quantise = Quantiser(X, is_coarse=kind is np.int8)
    x, q = quantise(X, 1), quantise(Q, 1)
    products = q.words.view(kind).astype(int) @ x.words.view(kind).T.astype(int)
    assert np.abs(products).max() < 2**31
    bounds = products.astype(np.float32) * x.steps * (-2 * q.steps[:, None]) + (x.terms + q.terms[:, None])
    assert (bounds <= (naive.distances(Q, X) * quantise.scale) ** 2 + UNDERFLOW).all()


@given(tables(columns=(1, 7, 8, 13, 70)), st.sampled_from([None, np.float64]))
def test_panels_hold_the_rows_column_by_column(data, dtype):
    for X in (data[0].astype(np.float64), data[0].clip(-1e30, 1e30).astype(np.float32)):
        rows = to_panels(X, dtype).swapaxes(1, 2).reshape(-1, X.shape[1])
        assert_array_equal(rows[: len(X)], X)
        assert not rows[len(X) :].any()
