PYTHON ?= python3
BIN := .venv/bin
KERNEL_TESTS := tests/test_compute.py tests/test_search.py tests/test_dbscan.py tests/test_kmeans.py tests/test_svm.py \
	tests/test_recommenders.py tests/test_lstm.py

.PHONY: demo test test-kernels lint bench quality

demo: .venv/installed
	$(BIN)/nearfield outliers examples/wine.csv --method lof -o scored.csv

test: .venv/installed
	$(BIN)/pytest -q

# The kernels again: with every index checked, and compiled for narrower vectors than this CPU's.
test-kernels: .venv/installed
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q --ignore tests/test_runtime.py --ignore tests/test_cli.py \
		--ignore tests/test_learning.py --ignore tests/test_recommending.py --ignore tests/test_forecast.py
	NUMBA_CPU_NAME=generic $(BIN)/pytest -q $(KERNEL_TESTS)
	if grep -qs avx2 /proc/cpuinfo; then \
		NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma $(BIN)/pytest -q $(KERNEL_TESTS); fi

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv-peers/installed
	.venv-peers/bin/python benchmarks/run.py $(ONLY)

quality: .venv/installed
	$(BIN)/python benchmarks/quality.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@

.venv-peers/installed: pyproject.toml benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --editable . --requirement benchmarks/peers.txt
	touch $@
