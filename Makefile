PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.txt

.PHONY: demo test lint stubs clients bench pins

demo: $(VENV)/.has-weald  ## train, publish, serve and call a forest
	$(BIN)/weald demo $(ARGS)

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(VENV)/.has-test $(VENV)/.has-lint .venv-stubs/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint proto
	.venv-stubs/bin/python proto/generate.py --check

stubs: .venv-stubs/.ready  ## generate the client's stubs from proto/
	.venv-stubs/bin/python proto/generate.py

.venv-stubs/.ready: proto/requirements.txt
	$(PYTHON) -m venv .venv-stubs
	.venv-stubs/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

clients: .venv-client/.ready clients/typescript/node_modules/.ready  ## build the clients for their tests
	npm --prefix clients/typescript run --silent build

# The Python client alone, on the oldest versions that it supports.
.venv-client/.ready: clients/python/pyproject.toml proto/requirements.txt
	$(PYTHON) -m venv .venv-client
	.venv-client/bin/python -m pip install --quiet --disable-pip-version-check \
		--constraint proto/requirements.txt --editable clients/python 'numpy<2; python_version < "3.13"'
	@touch $@

clients/typescript/node_modules/.ready: clients/typescript/package-lock.json
	npm --prefix clients/typescript ci --silent
	@touch $@

ONLY ?= machine predict explain neighbors scale growth bulk_score verify serving
bench: .venv-peers/.ready .venv-mlserver/.ready  ## measure, and rewrite docs/benchmarks.md
	$(MAKE) VENV=.venv-bench .venv-bench/.has-bench
	for script in $(ONLY); do \
		WEALD_MLSERVER=.venv-mlserver/bin/mlserver .venv-bench/bin/python -m benchmarks.$$script || exit; \
	done

.venv-peers/.ready .venv-mlserver/.ready: .venv-%/.ready: benchmarks/%.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

pins:  ## bring requirements.txt in line with pyproject.toml; needs uv
	uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-weald: pyproject.toml requirements.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.has-%: pyproject.toml requirements.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	@touch $@
