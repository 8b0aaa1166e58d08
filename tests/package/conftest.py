"""These tests use the installed wheel and the archive. scripts/test-package makes both, and runs them."""

import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def root():
    return ROOT


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """An empty folder but for model.onnx, and wrong.onnx, which has one constant changed."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "testdata/example.onnx", "model.onnx")
    model = onnx.load("model.onnx")
    next(node for node in model.graph.node if node.name == "half").attribute[0].t.float_data[0] = 0.51
    onnx.save(model, "wrong.onnx")


@pytest.fixture
def cli():
    def run(*arguments, code=0):
        finished = subprocess.run(["onnx-fuse", *arguments], capture_output=True, text=True)
        assert finished.returncode == code, finished.stdout + finished.stderr
        return finished.stdout + finished.stderr

    return run


@pytest.fixture
def save_model():
    def save(path, graph):
        model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph)
        onnx.save(model, path)
        return model

    return save
