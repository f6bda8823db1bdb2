PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-system lint lock

install: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps -r requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps -e .
	touch $@

demo: install
	$(BIN)/dlc demo

test: install
	$(BIN)/pytest -n 2 --dist loadfile --ignore tests/system

# What a host installs, fetched once so that no test leaves loopback.
.venv/wheels: .venv/installed
	$(BIN)/python -m pip wheel --quiet --no-deps -r requirements.lock --wheel-dir $@
	touch $@

.venv/frameworks: .venv/installed frameworks.lock
	$(BIN)/python -m pip install --quiet --no-deps -r frameworks.lock
	touch $@

# Whole installations: the wheel, a Prefect server and worker, the host's scripts, the real agent SDKs.
test-system: .venv/wheels .venv/frameworks
	$(BIN)/pytest -n 2 --dist loadfile tests/system

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. Pins already in the files are kept. The SDKs go first, as they narrow some versions that all must share.
LOCK := uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate pyproject.toml
lock:
	$(LOCK) --group frameworks -o frameworks.lock
	$(LOCK) --constraints frameworks.lock -o requirements.lock
