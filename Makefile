PYTHON ?= python3
HOST := .venv/bin
TEST := .venv-test/bin

.PHONY: run setup test lint settings benchmark models

run: $(HOST)/nodulelab
	$(HOST)/nodulelab run

setup: $(HOST)/nodulelab
	$(HOST)/nodulelab setup
	ln -sf "$$($(HOST)/python -c 'from nodulelab.launcher.environments import conda; print(conda())')" $(HOST)/conda

test: setup $(TEST)/pytest
	$(TEST)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

lint: $(TEST)/pytest
	$(HOST)/pip install --quiet --group lint
	$(HOST)/ruff check .
	$(HOST)/ruff format --check .
	$(TEST)/mypy
	$(HOST)/snakefmt --check Snakefile rules envs
	$(HOST)/snakemake --lint

settings: $(HOST)/nodulelab
	$(HOST)/python -m nodulelab.planning.reference >docs/settings.md
	$(HOST)/python -m nodulelab.planning.schema >schemas/config.schema.json

benchmark: setup $(TEST)/pytest
	PYTHONPATH=workflow_scripts $(TEST)/python -m benchmarks "$(DATA)" $(PARTS)

models: setup $(TEST)/pytest
	PYTHONPATH=workflow_scripts $(TEST)/python -m training "$(DATA)" $(PARTS)

$(HOST)/nodulelab: pyproject.toml
	$(PYTHON) -m venv .venv
	$(HOST)/pip install --quiet "pip>=25.1"
	$(HOST)/pip install --quiet --editable .
	touch $@

# The tests see the jobs' own libraries, with the test tools in a layer on top.
$(TEST)/pytest: $(HOST)/nodulelab $(wildcard envs/main.*)
	python="$$($(HOST)/nodulelab setup)" && "$$python" -m venv --clear --system-site-packages .venv-test
	$(HOST)/pip --python $(TEST)/python install --quiet --group test
	touch $@
