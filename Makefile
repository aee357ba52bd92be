PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
SOURCES ?= $(wildcard notebooks/*.py)

.PHONY: install reproduce test test-code test-models test-others test-study test-notebooks test-full lint book notebooks study bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml uv.lock
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv
	UV_PROJECT_ENVIRONMENT=.venv .uv/bin/uv sync --locked --compile-bytecode --extra dev --python $(PYTHON)
	touch $@

# The second command finds the notebook's results, and prints them.
reproduce: book
	mkdir -p runs
	$(BIN)/papermill notebooks/comparison.ipynb runs/comparison.ipynb --no-progress-bar --log-output --log-level WARNING \
		-p profile quick -p recompute true -p folder runs/quick
	$(BIN)/qdlib study --profile quick --out runs/quick
	@echo "This run: runs/comparison.ipynb. The book, with the full-size results: _build/html/index.html"

test: test-notebooks test-code

# In parts, the longest first, so that `make --jobs 2 test` keeps both cores busy.
test-code: test-models test-others test-study

test-models: install
	$(BIN)/pytest tests/models

test-others: install
	$(BIN)/pytest --ignore tests/models --ignore tests/study

test-study: install
	$(BIN)/pytest tests/study

test-notebooks: install
	$(BIN)/pytest --nbval --nbval-current-env $(SOURCES:.py=.ipynb)

test-full: lint test
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

book: install
	$(BIN)/jupyter-book build . -W -n --keep-going -q

notebooks: install
	$(BIN)/python tools/refresh_notebooks.py $(SOURCES)

study: install
	$(BIN)/qdlib study --profile paper --out book/results
	$(BIN)/python tools/update_leaderboard.py

bench: install
	$(BIN)/python -m benchmarks
