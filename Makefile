PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo guides test lint installs jury

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q src
	touch $@

demo: .venv/installed
	$(BIN)/python examples/make_customers.py out/customers.csv
	$(BIN)/clusterjury cluster out/customers.csv --out out/demo

# Write what the examples print into the guides. The guide to cells needs anndata.
guides: .venv/installed
	$(BIN)/python -m tests.report.test_guides

test: .venv/installed
	$(BIN)/python -m pytest -q -n 2 -rfEs

# From a wheel and from git, into an environment outside the checkout that has no extras.
# The tests of AnnData then run there, since it would hold .venv to an older pandas.
installs:
	set -e; unset PYTHONPATH; place=$$(mktemp -d); trap 'rm -rf "$$place"' EXIT; cd "$$place"; \
	$(PYTHON) -m venv env; \
	env/bin/pip wheel --quiet --no-deps "$(CURDIR)"; \
	for source in clusterjury-*.whl "git+file://$(CURDIR)"; do \
		env/bin/pip uninstall --quiet --quiet --yes clusterjury; \
		env/bin/pip install --quiet --no-compile "$$source"; \
		env/bin/python "$(CURDIR)/examples/make_customers.py" customers.csv; \
		NUMBA_CACHE_DIR=kernels env/bin/clusterjury cluster customers.csv --out out | grep "k = 4"; \
		rm out/labels.csv out/result.json out/report.html out/model.cj; \
	done; \
	env/bin/pip install --quiet --no-compile pytest hypothesis scanpy; \
	cd "$(CURDIR)"; NUMBA_CACHE_DIR="$$place/kernels" "$$place/env/bin/pytest" -q -k cells \
		-p no:cacheprovider tests/api/test_cells.py tests/report/test_guides.py

# Scored tables are kept in out/jury, so remove that folder after changing what the jury sees.
jury: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[training]"
	$(BIN)/python -m training.fit

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
