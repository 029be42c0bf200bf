PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-avx2 lint docs gpu

# make run ARGS="competition=otto data_dir=data/otto"
run: $(VENV)/.run
	$(BIN)/python run.py $(ARGS)

test: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses auto --dist loadfile $(ARGS)

# The kernels' tests again as AVX2 code, on a machine that would otherwise run them with AVX-512.
NO_KERNELS := auto_gbt compiler distributed estimators export input instruction_sets kernel_cache \
	parameters pickles rehearsal storage
test-avx2: $(VENV)/.dev
	NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2 \
		$(BIN)/python -m pytest --numprocesses auto --dist loadfile tests/boosting \
		$(addprefix --ignore=tests/boosting/,cuda extension $(NO_KERNELS:%=test_%.py))

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The API reference, from the docstrings: open build/docs/index.html
docs: $(VENV)/.docs
	$(BIN)/python -m sphinx --quiet --fresh-env --fail-on-warning docs/api build/docs

# On a machine with an NVIDIA GPU. It has its own environment, as `dev` has XGBoost's CPU build.
# make gpu ARGS="--data data"
GPU_VENV ?= $(VENV)/gpu
GPU_TESTS := $(GPU_VENV)/bin/python -m pytest tests/boosting/cuda/on_device.py
SANITIZER ?= $(shell command -v compute-sanitizer)

gpu: $(GPU_VENV)/.gpu
	$(GPU_VENV)/bin/python -c "import boosting.cuda as gpu; gpu.require_gpu()"
	$(GPU_TESTS)
ifeq ($(SANITIZER),)
	@echo "Skipped compute-sanitizer, which is not on the PATH."
else
	for tool in memcheck racecheck synccheck; do \
		FOLDWISE_SANITIZING=1 $(SANITIZER) --tool $$tool --report-api-errors no \
			--error-exitcode 1 $(GPU_TESTS) || exit; \
	done
endif
	$(GPU_VENV)/bin/python -m benchmarks.gpu $(ARGS)

$(GPU_VENV)/.gpu: pyproject.toml
	$(PYTHON) -m venv $(GPU_VENV)
	$(GPU_VENV)/bin/python -m pip install --quiet --disable-pip-version-check -e ".[cuda]" \
		pytest xgboost cupy-cuda12x
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e ".[kaggle]"
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e ".[dev]"
	touch $@ $(VENV)/.run

$(VENV)/.docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e ".[docs]"
	touch $@
