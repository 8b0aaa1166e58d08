import os
import re
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import onnx
import onnx_fuse
import onnxruntime
import pytest


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moved to")
    (archive,) = Path(os.environ["ONNX_FUSE_DIST"]).glob("*.tar.gz")
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return next(folder.iterdir())


def build_example(prefix, name):
    source = prefix / "share/doc/onnx-fuse/examples" / name
    run("cmake", "-S", source, "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    return f"build/{name}"


def test_packages_load_only_their_own_libraries_and_glibc(prefix):
    for tree in (prefix, Path(onnx_fuse.__file__).resolve().parent):
        for binary in [tree / "bin/onnx-fuse", *tree.glob("lib/*.so")]:
            loaded = re.findall(r"(\S+) => (.*)", run("ldd", binary))
            outside = {name.split(".")[0] for name, path in loaded if not path.startswith(str(tree))}
            assert outside <= {"libc", "libdl", "libm", "libpthread", "librt"}, binary
            assert run("patchelf", "--print-rpath", binary).strip() in (
                "",
                "$ORIGIN/onnx_fuse",
                "$ORIGIN/../lib/onnx_fuse",
            )


def test_the_serving_example(prefix):
    run(prefix / "bin/onnx-fuse", "model.onnx", "fused.onnx", "--fuse-all", "--check")
    printed = run(build_example(prefix, "serve"), "fused.onnx")
    ramp = (np.arange(2 * 2 * 64) % 7 - 3).astype(np.float32).reshape(2, 2, 64)
    (expected,) = onnxruntime.InferenceSession("model.onnx").run(None, {"x": ramp})
    np.testing.assert_allclose(np.array(printed.split(), float), expected.ravel()[:8], atol=1e-4)


def test_the_example_pass(prefix, save_model):
    save_model("in.onnx", "g (int32[4] a, int32[4] b) => (int32[4] y) { n = Neg(b) y = Sub(a, n) }")
    assert "subtract-negation" in run(build_example(prefix, "custom_pass"), "in.onnx", "out.onnx")
    assert [node.op_type for node in onnx.load("out.onnx").graph.node] == ["Add"]
