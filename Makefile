PYTHON ?= python3
# The two FAISS wheels exclude each other, so it is one extra or the other.
EXTRA ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo gpu || echo cpu)
BIN := .venv/bin
INSTALLED := .venv/installed-$(EXTRA)

.PHONY: run install test lint

run: install
	@exec $(BIN)/confide serve $(ARGS)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -e $@ || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[$(EXTRA),dev]'
	touch $@

test: install
	$(BIN)/pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
