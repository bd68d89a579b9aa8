import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_circles, make_friedman1
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_info

from nearfield import SVC, RBFNetworkClassifier, RBFNetworkRegressor

seeds = st.integers(0, 2**32)


@given(seeds, st.sampled_from([5, 100, 2500]), st.integers(1, 70), st.sampled_from([1e-4, 1]), st.booleans())
def test_weights_are_ridge_regression_on_the_features(seed, rows, count, alpha, weighted):
    rng = np.random.default_rng(seed)
    X, centres, Y = rng.normal(size=(rows, 3)), rng.normal(size=(count, 3)), rng.normal(size=(rows, 2)) + 1e6
    weights, features = rng.uniform(0, 2, rows) if weighted else None, naive.kernel(X, centres, "rbf", 0.4)
    model = RBFNetworkRegressor(centres + 1e3, gamma=0.4, alpha=alpha).fit(X + 1e3, Y, weights)
    assert_allclose(model.predict(X + 1e3), Ridge(alpha).fit(features, Y, weights).predict(features), rtol=0, atol=1e-6)


@settings(max_examples=20)
@given(seeds, st.integers(1, 120), st.integers(1, 6))
def test_the_full_network_without_a_ridge_interpolates(seed, rows, columns):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    assert_allclose(RBFNetworkRegressor("all", alpha=0).fit(X, y).predict(X), y, atol=1e-5)


def test_equal_rows_with_different_targets_get_their_mean():
    X = np.array([[0.0], [0], [1], [2]])
    assert_allclose(RBFNetworkRegressor("all", alpha=0).fit(X, [1, 3, 5, 4]).predict(X), [2, 2, 5, 4], atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"centers": "all", "alpha": 0}, {"centers": 2, "gamma": 1.0}])
def test_a_constant_is_predicted_everywhere(options):
    model = RBFNetworkRegressor(**options).fit(np.arange(5.0)[:, None], np.full(5, 100))
    assert_allclose(model.predict([[2], [10]]), 100)


def test_an_svm_is_an_rbf_network():
    X, y = make_circles(200, noise=0.2, random_state=0)
    svm = SVC(gamma=2.0).fit(X, y)
    network = RBFNetworkRegressor.from_weights(svm.support_vectors_, svm.dual_coef_, svm.intercept_, 2.0)
    assert_allclose(network.predict(X), svm.decision_function(X), atol=1e-4)


def test_defaults_learn_whatever_the_units_and_threads():
    X, y = make_friedman1(1500, 5, noise=0.5, random_state=0)
    one, two = (RBFNetworkRegressor(n_jobs=jobs).fit(1e4 * X[:1000], 1e-3 * y[:1000]) for jobs in (1, 2))
    assert_array_equal(one.coef_, two.coef_)
    assert one.score(1e4 * X[1000:], 1e-3 * y[1000:]) > 0.97


def test_a_fit_leaves_the_threads_of_blas_as_they_were():
    before = threadpool_info()
    RBFNetworkRegressor(20, n_jobs=3).fit(*make_friedman1(500, 5, random_state=0))
    assert threadpool_info() == before


def test_classes_and_their_probabilities():
    X, y = load_digits(return_X_y=True)
    model = RBFNetworkClassifier(300).fit(X[::2], y[::2])
    shares, accuracy = model.predict_proba(X[1::2]), model.score(X[1::2], y[1::2])
    assert accuracy > 0.97
    assert_array_equal(shares.argmax(axis=1), model.predict(X[1::2]))
    assert shares.max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)


def test_a_network_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match="centers=1000"):
        RBFNetworkRegressor("all").fit(np.zeros((500_000, 1)), np.zeros(500_000))


def test_awkward_labels():
    X = np.array([[0.0], [0], [1], [2], [9]])
    assert np.isfinite(RBFNetworkClassifier().fit(X, ["a", "b", "a", "b", "lone"]).predict_proba(X)).all()
    assert list(RBFNetworkClassifier().fit(X[2:], ["a", "b", "c"]).predict(X[2:])) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="only one class"):
        RBFNetworkClassifier().fit(X, ["a"] * 5)


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_class_gets_probabilities_that_tell_rows_apart(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 4))
    risks = 1 / (1 + np.exp(2.8 - 1.2 * X[:, 0]))
    assert np.abs(RBFNetworkClassifier().fit(X, rng.random(1000) < risks).predict_proba(X)[:, 1] - risks).mean() < 0.05
