# Each target sets up what it needs, in .venv and .tools. See docs/contributing.md.

PYTHON ?= $(shell command -v python3.11 || command -v python3.12 || command -v python3.13 || echo python3)
BIN := .venv/bin
PINS := requirements/pins.txt
INSTALL := -m pip install --quiet --disable-pip-version-check --no-compile
STUBS := client_sdk/cohortd/v1
PROTOC := .tools/protoc/bin/python -m grpc_tools.protoc -I proto proto/cohortd/v1/*.proto

export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/programs/bin

# Modules are compiled on first use, which is far quicker than compiling all of torch, provided that it is kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo serve credentials test lint test-integrations bench format docs stubs pins redis programs

demo: .venv/.service
	@$(BIN)/cohortd demo $(ARGS)

serve: .venv/.service redis
	$(BIN)/cohortd serve $(ARGS)

credentials: .venv/.service
	sh deploy/make-credentials.sh deploy/credentials $(HOSTS)

test: lint examples/node/node_modules/.package-lock.json
	$(BIN)/pytest -n 2 --dist loadfile -ra --ignore tests/integrations $(ARGS)

lint: .venv/.development .tools/protoc/.installed programs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --cache-dir .tools/import-linter --no-logo
	if command -v buf >/dev/null; then buf lint proto; fi
	rm -rf .tools/stubs && mkdir .tools/stubs
	$(PROTOC) --python_out=.tools/stubs --pyi_out=.tools/stubs --grpc_python_out=.tools/stubs
	@diff -rq -x '__*__*' .tools/stubs/cohortd/v1 $(STUBS) || { echo "The stubs are stale: run make stubs"; exit 1; }

test-integrations: .venv/.development redis
	$(BIN)/pytest -n 2 --dist loadfile -ra tests/integrations $(ARGS)

bench: .venv/.development redis
	$(BIN)/python -m benchmarks $(ARGS)

format: .venv/.development
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

docs: .venv/.development .tools/protoc/.installed
	$(BIN)/python -m scripts.reference

stubs: .tools/protoc/.installed
	$(PROTOC) --python_out=client_sdk --pyi_out=client_sdk --grpc_python_out=client_sdk

# Records what .venv holds. A local suffix such as +cpu is dropped, so that each platform finds its own build.
pins:
	$(BIN)/python -m pip check
	{ echo "# Written by make pins."; $(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//'; } > $(PINS)

redis:
	@sh scripts/install-programs.sh redis-server

programs:
	@sh scripts/install-programs.sh redis-server buf chromium docker-compose grpcurl kustomize npm prometheus promtool

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "cohortd needs Python 3.11, 3.12 or 3.13: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/.service: pyproject.toml $(PINS) | $(BIN)/pip
	$(BIN)/python $(INSTALL) -c $(PINS) -e '.[console]'
	@touch $@

.venv/.development: pyproject.toml $(PINS) requirements/development.txt | $(BIN)/pip
	$(BIN)/python $(INSTALL) -c $(PINS) -e '.[console,rl,simulate]' -r requirements/development.txt
	@touch $@ .venv/.service

# Stubs from this release import on protobuf 5.29 to 7. It needs an older protobuf than .venv has.
.tools/protoc/.installed:
	$(PYTHON) -m venv .tools/protoc
	.tools/protoc/bin/python $(INSTALL) grpcio-tools==1.70.0
	@touch $@

examples/node/node_modules/.package-lock.json: examples/node/package-lock.json | programs
	if command -v npm >/dev/null; then npm ci --prefix examples/node --ignore-scripts --no-audit --no-fund --no-update-notifier; fi
