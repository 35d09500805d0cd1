PYTHON ?= python$(shell cat .python-version)
# Nothing is compiled on install, and many tests start a process that imports PyTorch.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py out/demo

test: lint
	tests/get_chromium.sh .venv/bin/python
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses=2 --dist=loadfile

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# The demo has an environment of its own, so that it does not wait for PyTorch.
.venv-demo/ready: pyproject.toml .python-version
	$(PYTHON) -m venv --clear .venv-demo
	.venv-demo/bin/pip install --quiet --editable '.[demo]'
	touch $@

.venv/ready: pyproject.toml .python-version
	$(PYTHON) -m venv --clear .venv
	.venv/bin/pip install --quiet --no-compile --editable '.[train,video,web,heif,demo,dev]'
	touch $@
