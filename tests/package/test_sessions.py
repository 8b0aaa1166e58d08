"""Getting the library into a session, and telling whether it is there."""

import os
import subprocess
import sys
from pathlib import Path

import onnx
import onnx_fuse
import onnxruntime
import pytest


def python(code, **environment):
    """Runs in a process of its own, since enable() cannot be undone. Returns stderr."""
    command = [sys.executable, "-c", code]
    finished = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stderr


def count_fused(path):
    return sum(node.domain == "onnx_fuse" for node in onnx.load(path).graph.node)


def test_enable_reaches_every_later_session():
    onnx_fuse.fuse("model.onnx", "fused.onnx")
    python(f"""
import onnx_fuse, onnxruntime
from onnxruntime import InferenceSession

class Subclass(InferenceSession):
    def __init__(self):
        super().__init__(path_or_bytes="fused.onnx", sess_options=None)

earlier = InferenceSession("fused.onnx")
onnx_fuse.enable()
onnx_fuse.enable()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 3
later = [
    InferenceSession("fused.onnx", options, ["CPUExecutionProvider"]),
    InferenceSession(open("fused.onnx", "rb").read(), sess_options=options),
    onnx_fuse.InferenceSession("fused.onnx"),
    Subclass(),
]
later[0].set_providers(["CPUExecutionProvider"])
unfused = InferenceSession("model.onnx")
assert later[0].get_session_options().intra_op_num_threads == 3
assert onnx_fuse.status().sessions == [{count_fused("fused.onnx")}] * 4, onnx_fuse.status()
later.clear()
assert onnx_fuse.status().sessions == []
""")


def test_a_session_tells_its_instruction_set():
    onnx_fuse.fuse("model.onnx", "fused.onnx")
    code = """
import onnx_fuse
sessions = [onnx_fuse.InferenceSession(name) for name in ("fused.onnx", "model.onnx")]
assert onnx_fuse.status().instruction_set == "baseline"
"""
    assert python(code, ONNX_FUSE_ISA="baseline") == ""
    expected = f"onnx-fuse {onnx_fuse.__version__}: a new session runs its fused nodes on baseline\n"
    assert python(code, ONNX_FUSE_ISA="baseline", ONNX_FUSE_VERBOSE="1") == expected


@pytest.mark.parametrize("external_data", [False, True])
def test_a_model_can_require_the_library(external_data):
    onnx_fuse.fuse("model.onnx", "strict.onnx", require_library=True, external_data=external_data, check=True)
    with pytest.raises(Exception, match="ThisModelNeedsTheOnnxFuseOpsLibrary"):
        onnxruntime.InferenceSession("strict.onnx")
    session = onnx_fuse.InferenceSession("strict.onnx")
    assert session and onnx_fuse.status().sessions[-1] == count_fused("strict.onnx")

    written = Path("strict.onnx").read_bytes()
    onnx_fuse.fuse("strict.onnx", "strict.onnx")
    assert Path("strict.onnx").read_bytes() == written
    onnx_fuse.fuse("strict.onnx", "plain.onnx", target="standard", check=True)
    onnx_fuse.fuse("plain.onnx", "lenient.onnx")
    onnxruntime.InferenceSession("lenient.onnx")
    with pytest.raises(onnx_fuse.Error, match="no node that could require"):
        onnx_fuse.fuse("model.onnx", "out.onnx", target="standard", require_library=True)
