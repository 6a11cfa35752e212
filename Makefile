PYTHON ?= python$(shell cat .python-version)
BOARD ?= ulx3s
CONFIG ?= full
VENV := .venv
BIN := $(VENV)/bin

# Programs on PATH win. Otherwise they come from conda-forge if there is a conda, or else PyPI.
# PyPI has no Icarus Verilog, which only the tests of exported cores need.
CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
MISSING := $(strip $(foreach name,verilator yosys iverilog,$(if $(shell command -v $(name)),,$(name))))
COMMA := ,
EXTRAS := dev$(if $(CONDA),,$(subst $() ,,$(addprefix $(COMMA),$(filter-out iverilog,$(MISSING)))))

.PHONY: setup demo test test-slow lint bench sim formal mutate coverage docs resources bitstream clean

setup: $(VENV)/ready

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[$(EXTRAS)]'
ifneq ($(and $(CONDA),$(MISSING)),)
	$(CONDA) $(if $(wildcard $(VENV)/tools/bin),install,create) --yes --quiet \
		--prefix '$(CURDIR)/$(VENV)/tools' --override-channels --channel conda-forge $(MISSING) lz4-c zlib
endif
	touch $@

demo: setup
	mkdir -p build
	$(BIN)/striate demo -o build/demo.png $(FLAGS)

test: lint
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow"

test-slow: setup
	$(BIN)/pytest -q -n auto --dist worksteal -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	mkdir -p build
	$(BIN)/striate bench -o build/bench.png $(FLAGS)

sim: setup
	$(BIN)/striate sim $(FLAGS)

formal mutate coverage: setup
	$(BIN)/python -m striate_sim.$@ $(FLAGS)

docs: setup
	$(BIN)/python -m striate_model.register_manual > docs/registers.md
	$(BIN)/python -m striate.cnn.library_page > docs/library.md
	$(BIN)/striate templates --gallery docs/library.png
	$(BIN)/striate demo -o docs/demo.png
	$(BIN)/python -m striate.camera.manual_picture docs/camera.png

resources: setup
	$(BIN)/python -m striate_boards.resource_report

bitstream: setup
	$(BIN)/striate build $(BOARD) --config $(CONFIG) -o build/$(BOARD)-$(CONFIG) $(FLAGS)

clean:
	rm -rf build $(VENV)
