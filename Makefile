# Any Python 3 installs uv, which finds or downloads the version in .python-version.
PYTHON ?= python3
PYTHON_VERSION := $(file < .python-version)
UV := .venv-uv/bin/uv
VENV := .venv
PEERS := .venv-peers
OLDEST := .venv-oldest
BIN := $(VENV)/bin
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt
# In collection order, the slow integration tests start first and the unit tests fill the gaps.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder
QUICK := tests/unit/config tests/unit/formats/readers tests/unit/validation tests/unit/test_docs.py \
	tests/unit/catalog/test_publish.py \
	$(wildcard tests/unit/algorithms/*/test_checks.py)

.PHONY: demo test test-quick test-all test-oldest lint docs cluster cluster-stop bench constraints

demo: $(VENV)/installed
	$(BIN)/incommon demo

test: $(VENV)/installed-dev
	$(PYTEST) -m "not long"

test-quick: $(VENV)/installed-dev
	$(PYTEST) -m "not long and not cluster" $(QUICK)

test-all: $(VENV)/installed-dev $(PEERS)/installed
	$(INSTALL) pyspark
	if command -v krb5-config; then $(INSTALL) --no-config gssapi krb5; fi
	$(PYTEST)

test-oldest: $(OLDEST)/installed
	$(OLDEST)/bin/pytest $(or $(ARGS),-m "not cluster" tests/unit/pipeline tests/integration/airflow \
		tests/integration/test_install.py tests/unit/test_packaging.py tests/integration/browser/test_in_airflow.py)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-dev
	$(BIN)/python -m tests.support.manual

cluster: $(VENV)/installed
	$(BIN)/python -m cluster start

cluster-stop: $(VENV)/installed
	$(BIN)/python -m cluster stop

bench: $(VENV)/installed-dev $(PEERS)/installed
	$(BIN)/python -m benchmarks $(ARGS)

constraints: $(UV)
	$(UV) pip compile --quiet --universal --no-header --no-annotate --upgrade --python-version $(PYTHON_VERSION) \
		--extra hadoop --group dev --group peers pyproject.toml -o constraints.txt

# Run from /, because a pyenv shim fails beside a .python-version that names a missing version.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet -c constraints.txt uv

$(VENV)/python-$(PYTHON_VERSION): | $(UV)
	$(UV) venv --quiet --clear --seed --python $(PYTHON_VERSION) $(VENV)
	touch $@

$(VENV)/installed: pyproject.toml constraints.txt $(VENV)/python-$(PYTHON_VERSION)
	$(INSTALL) -e '.[hadoop]'
	$(BIN)/python -m compileall -q dags plugins src mr_jobs
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(INSTALL) --group dev
	touch $@

# The peers get an environment of their own, so that they cannot change what incommon runs on.
$(PEERS)/installed: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON_VERSION) $(PEERS)
	$(UV) pip install --quiet --python $(PEERS)/bin/python --compile-bytecode \
		-c constraints.txt --group peers duckdb mmh3
	touch $@

# The floors of pyproject.toml. The four libraries are of that Airflow's time: it fails on the latest.
$(OLDEST)/installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON_VERSION) $(OLDEST)
	$(UV) pip install --quiet --python $(OLDEST)/bin/python \
		-e '.[hadoop]' --group dev apache-airflow==3.2.0 apache-airflow-providers-apache-hdfs==4.10.1 \
		'cadwyn<7' 'fastapi<0.136' 'pydantic<2.13' 'sqlalchemy<2.1'
	touch $@
