PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lint setup generated baselines lock

demo: .venv/.ready
	$(BIN)/python examples/demo.py demo-run

# More workers than a small machine has cores, since many tests wait for a lock or a phone.
test: lint
	$(BIN)/python -m tests.rig.runners
	$(BIN)/python -m pytest --numprocesses 3 --maxschedchunk 1

quick: lint
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not slow" --quiet

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	.rig/bin/actionlint
	$(BIN)/zizmor --offline --quiet .github action

setup: .venv/.ready
	$(BIN)/python -m compileall -q ci_prof
	$(BIN)/python -m tests.rig.install

# The files that tests hold equal to what the code produces.
generated: setup
	$(BIN)/ci_prof init --force --action ./action --config configs/kleidiai.yaml --default-branch main > /dev/null
	$(BIN)/ci_prof schema > configs/ci_prof.schema.json
	$(BIN)/ci_prof schema --markdown > docs/reference/config-keys.md
	$(BIN)/python -m examples.command_reference > docs/reference/commands.md
	$(BIN)/ci_prof kernels --config configs/kleidiai.yaml --markdown > reports/kleidiai.md
	for stored in reports/*.json; do views=$$(mktemp -d); $(BIN)/ci_prof report $$stored --output $$views > /dev/null; \
	  cp $$views/report.md $${stored%json}md && cp $$views/report.html $${stored%json}html && rm -r $$views || exit; done
	$(BIN)/python -m examples.picture
	$(BIN)/python -m examples.shipped_models

# The KleidiAI suite's own baselines. Make them again when the runner or an export changes.
baselines: setup
	rm -rf build/baselines
	$(BIN)/ci_prof baseline save --config configs/kleidiai.yaml --baselines build/baselines > /dev/null
	rm -rf baselines && mv build/baselines baselines

# Pins what the action installs to the versions in .venv.
lock: .venv/.ready
	$(BIN)/python -m tests.rig.lock

.venv/.ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ci_prof needs Python 3.11 or newer. Name one with PYTHON=.")'
	$(PYTHON) -m venv .venv
	@echo "Installing ci_prof, torch and executorch into .venv. This takes a few minutes."
	bash action/install-torch.sh $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[export,dev]'
	touch $@
