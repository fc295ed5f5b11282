PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo setup test bench

demo: .venv/installed
	$(BIN)/wakeheads demo --work_dir exp/demo

setup: .venv/installed

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

# For example: make bench BENCH="--lists DIR --only posteriors"
bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks $(BENCH)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

# torchaudio's compiled parts do not load beside every torch. Its Kaldi features need none of them.
.venv-bench/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -c constraints.txt -e '.[serve,synth]' pymicro-wakeword pyopen-wakeword openwakeword==0.4.0
	.venv-bench/bin/pip install -q --no-deps 'torchaudio==2.11.*'
	rm -f .venv-bench/lib/*/site-packages/torchaudio/lib/*.so
	touch $@
