PYTHON ?= python3
BIN := .venv/bin
QUICK := tests/io tests/workspace tests/selecting tests/exports/test_exports.py \
	tests/labels/test_migration.py tests/spenderq/test_model.py tests/campaigns/test_campaigns.py

.PHONY: install demo test quick lint

install: .venv/with-tests

demo: .venv/without-tests
	$(BIN)/fiberscope demo

test: install
	@$(BIN)/python -m tests.browsers
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

# Those that need no browser, service or reference library.
quick:
	OMP_NUM_THREADS=1 $(BIN)/pytest -q $(QUICK)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# mypy needs the strict editable mode. That links files one by one, so a new file (which dates
# its folder) calls for another install.
FOLDERS := $(shell find core dashboard cli assets -type d -not -name __pycache__)

.venv/with-tests: EXTRAS := [test]
.venv/with-tests .venv/without-tests: pyproject.toml constraints.txt $(FOLDERS)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e '.$(EXTRAS)' --config-settings editable_mode=strict
	@# Tests compare our Spender with the first, and fetch through the second. Neither needs the
	@# versions that it asks for.
	$(if $(EXTRAS),$(BIN)/pip install --no-deps spender==0.3 sparclclient==1.3.1)
	@echo "Compiling the numerical kernels with a tiny scan"
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
		$(BIN)/fiberscope simulate "$$scratch/data" --tiles 1 --fibers-per-petal 30 >/dev/null && \
		$(BIN)/fiberscope scan "$$scratch/data" -w "$$scratch/results" >/dev/null
	touch $@ .venv/without-tests
