"""Usage: on_aarch64.py MODEL... Tries the AArch64 wheel on stored models. scripts/test-package-arm runs it."""

import platform
import sys

import onnx_fuse
import onnxruntime
import stored

models = sys.argv[1:]
assert platform.machine() == "aarch64"
stored.main(onnx_fuse.ops_library(), *models)

sessions = [
    onnx_fuse.InferenceSession(models[0]),
    onnxruntime.InferenceSession(models[0], onnx_fuse.register(onnxruntime.SessionOptions())),
    onnxruntime.InferenceSession(models[0]),
]
assert len(onnx_fuse.status().sessions) == 2
onnx_fuse.enable()
sessions.append(onnxruntime.InferenceSession(models[0]))
assert len(onnx_fuse.status().sessions) == 3
print(f"The kernels ran on {onnx_fuse.status().instruction_set}")

try:
    onnx_fuse.fuse(models[0], "unwritten.onnx")
except onnx_fuse.Error as error:
    assert "optimize on x86-64" in str(error)
else:
    sys.exit("a wheel without the command optimized a model")
