import importlib.metadata
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_fuse
import onnxruntime
import pytest

X = {"x": np.random.default_rng(0).normal(size=(2, 9, 64)).astype(np.float32)}


def test_fuses_a_proto_and_runs_it_on_the_kernels():
    report = onnx_fuse.fuse(onnx.load("model.onnx"), Path("-out.onnx"), fuse_all=True)
    assert report["after"]["nodes"] == len(onnx.load("-out.onnx").graph.node) < report["before"]["nodes"]
    assert report.keys() == onnx_fuse.Report.__required_keys__

    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    session = onnx_fuse.InferenceSession("-out.onnx", onnx_fuse.register(options))
    expected = onnxruntime.InferenceSession("model.onnx").run(None, X)
    np.testing.assert_allclose(session.run(None, X), expected, atol=1e-5)
    events = json.loads(Path(session.end_profiling()).read_text())
    assert any(event.get("args", {}).get("op_name", "").startswith("Fused0") for event in events)


def test_passes_options_on():
    onnx_fuse.fuse(
        "model.onnx", "out.onnx", target="standard", input_shapes={"x": (2, 9, 64)}, reports="r.md", inputs=X
    )
    model = onnx.load("out.onnx")
    assert not model.functions
    assert model.graph.input[0].type.tensor_type.shape.dim[1].dim_value == 9
    assert "Fusion report" in Path("r.md").read_text()


def test_a_check_is_true_only_if_it_passed():
    assert onnx_fuse.check("model.onnx")
    assert onnx_fuse.check("model.onnx", onnx.load("model.onnx"), inputs=X, atol=0, rtol=0).passed
    result = onnx_fuse.check("model.onnx", "wrong.onnx")
    assert not result
    assert result["divergence"]["node"] == "gelu_half"
    assert "gelu_half" in str(result)


def test_gates_replace_the_tolerance():
    result = onnx_fuse.check("model.onnx", "wrong.onnx", min_cosine=0.9, min_snr={"heads": 10})
    assert result
    assert {(gate["gate"], gate["limit"]) for gate in result["gates"]} == {("min-cosine", 0.9), ("min-snr", 10)}
    with pytest.raises(TypeError, match="min_cosin"):
        onnx_fuse.check("model.onnx", "wrong.onnx", min_cosin=0.9)


def test_the_flags_that_tune_prints_repeat_its_choice(cli):
    result = onnx_fuse.tune("model.onnx", "tuned.onnx", inputs=X, min_cosine=0.999, threads=1)
    assert result["trials"][result["chosen"]]["gates"][0]["mean"] >= 0.999
    assert result["flags"] in str(result)
    cli("model.onnx", "again.onnx", *shlex.split(result["flags"]))
    assert Path("again.onnx").read_bytes() == Path("tuned.onnx").read_bytes()


def test_checks_run_on_the_installed_runtime(cli):
    assert onnx_fuse.check("model.onnx")["runtime_version"] == onnxruntime.__version__
    assert onnx_fuse.check("model.onnx", runtime="bundled")["runtime_version"] != onnxruntime.__version__
    assert f"ONNX Runtime {onnxruntime.__version__})" in cli("check", "model.onnx")


def test_feeds_a_sequence(save_model):
    save_model("s.onnx", "g (seq(float[N]) s) => (float[N] y) { y = ConcatFromSequence<axis = 0>(s) }")
    assert onnx_fuse.check("s.onnx", inputs={"s": [np.ones(2), np.ones(5)]})["cases"][0].startswith("s[0][2] s[1][5]")


def test_takes_folders():
    os.makedirs("in/onnx")
    os.rename("model.onnx", "in/onnx/model.onnx")
    report = onnx_fuse.fuse("in", "out", check=True)
    assert report["models"]["onnx/model.onnx"]["output"] == os.path.abspath("out/onnx/model.onnx")
    assert onnx_fuse.check("in", "out", models="model.onnx")
    assert onnx_fuse.tune("in", "tuned", min_cosine=0.99, threads=1)["models"]["onnx/model.onnx"]["flags"]
    os.rename("wrong.onnx", "out/onnx/model.onnx")
    result = onnx_fuse.check("in", "out")
    assert not result and result["models"]["onnx/model.onnx"]["divergence"]["node"] == "gelu_half"


def test_freezes_initializers(cli):
    model = onnx.load("model.onnx")
    for tensor in model.graph.initializer:
        model.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    onnx.save(model, "old.onnx")
    assert "--freeze-initializers" in cli("old.onnx", "kept.onnx")
    assert len(onnx.load("kept.onnx").graph.input) == len(model.graph.input)

    frozen = onnx_fuse.fuse("old.onnx", "frozen.onnx", freeze_initializers=True, check=True)
    assert [value.name for value in onnx.load("frozen.onnx").graph.input] == ["x"]
    assert frozen["after"]["nodes"] == onnx_fuse.fuse("model.onnx", "new.onnx")["after"]["nodes"]
    assert not onnx_fuse.check("old.onnx", "frozen.onnx")
    assert onnx_fuse.check("old.onnx", "frozen.onnx", freeze_initializers=True)


def test_raises_with_the_cause():
    with pytest.raises(onnx_fuse.Error, match="missing.onnx: No such file"):
        onnx_fuse.fuse("missing.onnx", "out.onnx")


def test_a_failed_check_raises_and_writes_no_model():
    with pytest.raises(onnx_fuse.CheckFailed) as caught:
        onnx_fuse.fuse("model.onnx", "out.onnx", fuse_all=True, precision="bf16", check=True, atol=0, rtol=0)
    assert not caught.value.result
    assert not os.path.exists("out.onnx")


@pytest.mark.parametrize("order", ["onnx_fuse, onnx, onnxruntime", "onnxruntime, onnx, onnx_fuse"])
def test_any_import_order(order):
    code = "onnx_fuse.fuse(onnx.load('model.onnx'), 'o.onnx'); onnx_fuse.InferenceSession(onnx.load('o.onnx'))"
    subprocess.run([sys.executable, "-c", f"import {order}; {code}"], check=True)


def test_the_command_and_the_module_agree(cli):
    assert cli("--version") == f"onnx-fuse {onnx_fuse.__version__}\n"
    assert cli("ops-library") == onnx_fuse.ops_library() + "\n"
    assert "NOTICE" in {file.name for file in importlib.metadata.files("onnx-fuse")}


def test_tune_takes_the_flags_that_say_how_to_optimize():
    onnx_fuse.tune("model.onnx", "tuned.onnx", min_cosine=0.999, target="standard", seed=3, threads=1)
    assert {node.domain for node in onnx.load("tuned.onnx").graph.node} == {""}
