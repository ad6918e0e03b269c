PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.txt

.PHONY: demo test lint stubs pins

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
