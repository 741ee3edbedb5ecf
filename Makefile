PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(wildcard src/siltmq/_kernels/*.pyx src/siltmq/_kernels/*.pxd src/siltmq/_kernels/*.h)
# These mostly compute, or compile. The others wait for real processes, which a file's tests share.
COMPUTING_TESTS := tests/test_package.py tests/broker tests/cluster tests/kernels tests/simulation tests/storage

# Without cached bytecode, each of the hundreds of brokers that tests start compiles its source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run cluster test ecosystem differential simulate soak fuzz bench check format clean

run: .venv/installed
	$(BIN)/siltmq serve $(ARGS)

cluster: .venv/cluster-installed
	@exec $(BIN)/python -m scripts.local_cluster $(ARGS)

test: .venv/dev-installed
	$(BIN)/python -m tests.support.programs
ifdef ARGS
	$(BIN)/pytest $(ARGS)
else
	$(BIN)/pytest --numprocesses=2 $(COMPUTING_TESTS)
	$(BIN)/pytest --numprocesses=3 --dist=loadfile $(addprefix --ignore=,$(COMPUTING_TESTS))
endif

ecosystem: .venv/dev-installed
	$(BIN)/python -m tests.support.programs
	$(BIN)/pytest -m long --ignore=tests/differential --ignore=tests/simulation --timeout=900 $(ARGS)

differential: .venv/dev-installed
	$(BIN)/pytest tests/differential -m long $(ARGS)

simulate: .venv/dev-installed
	SIMULATION_EXAMPLES=10000 SIMULATION_SCHEDULES=3000 \
		$(BIN)/pytest tests/simulation -m "long or not long" --timeout=0 --numprocesses=auto $(ARGS)

soak: .venv/dev-installed
	@exec $(BIN)/python -m tests.soak $(ARGS)

fuzz: .venv/fuzz-installed
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: .venv/dev-installed
	$(BIN)/python -m bench $(ARGS)

check: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev-installed
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

clean:
	rm -rf .venv .tools build src/*.egg-info src/siltmq/_kernels/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/cluster-installed: .venv/installed
	$(BIN)/pip install --quiet 'siltmq[cluster]'
	touch $@

.venv/dev-installed: requirements-dev.txt | .venv/installed
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@

.venv/fuzz-installed: requirements-fuzz.txt | .venv/dev-installed
	$(BIN)/pip install --quiet --requirement requirements-fuzz.txt
	touch $@
