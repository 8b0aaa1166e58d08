"""The check and bench commands, on files as NumPy and ONNX write them."""

import json
import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import onnx_fuse
import pytest

DATA = np.arange(24).reshape(2, 3, 4)


def test_a_mismatch_in_every_format(cli):
    printed = cli("check", "model.onnx", "wrong.onnx", "--report=r.json", "--report=r.md", "--report=r.XML", code=1)
    assert "first diverge at node gelu_half" in printed
    assert json.loads(Path("r.json").read_text())["passed"] is False
    assert "Check FAILED" in Path("r.md").read_text()
    assert [case.get("name") for case in ElementTree.parse("r.XML").iterfind(".//testcase[failure]")] == [
        "output heads"
    ]
    assert np.load("wrong.failing-input.npz")["x"].shape == (2, 19, 64)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("array", [DATA.astype(np.float32), DATA, np.asfortranarray(DATA.astype(np.float16))])
def test_reads_what_numpy_writes(cli, save_model, save, array):
    for name, op in (("a.onnx", "Identity"), ("b.onnx", "Neg")):
        save_model(name, f"g (float[2, 3, 4] x, string[2] s) => (float[2, 3, 4] y) {{ y = {op}(x) }}")
    save("in.npz", array, s=np.array(["né", "层 two"]))
    cli("check", "a.onnx", "b.onnx", "--inputs", "in.npz", "--save-input", "out.npz", code=1)
    saved = np.load("out.npz")
    np.testing.assert_array_equal(saved["x"], DATA.astype(np.float32), strict=True)
    assert [text.decode() for text in saved["s"]] == ["né", "层 two"]


def test_numpy_reads_a_saved_input_of_any_name(cli, save_model):
    for name, op in (("a.onnx", "Identity"), ("b.onnx", "Neg")):
        save_model(name, f'g (float[2] "/encoder/x") => (float[2] y) {{ y = {op}("/encoder/x") }}')
    cli("check", "a.onnx", "b.onnx", "--save-input", "out.npz", code=1)
    assert np.load("out.npz")["/encoder/x"].shape == (2,)


def test_reads_containers_from_a_test_data_set(cli, save_model):
    save_model(
        "s.onnx", "g (seq(float[N]) s, optional(float[2]) o) => (float[N] y) { y = ConcatFromSequence<axis = 0>(s) }"
    )
    os.mkdir("data")
    sequence = onnx.numpy_helper.from_list([np.ones(2, np.float32), np.ones(5, np.float32)])
    Path("data/input_0.pb").write_bytes(sequence.SerializeToString())
    Path("data/input_1.pb").write_bytes(onnx.numpy_helper.from_optional(np.ones(2, np.float32)).SerializeToString())
    assert "s[0][2] s[1][5] o[2] from" in cli("check", "s.onnx", "--inputs", "data")


def test_the_program_lends_the_runtime_no_unoptimized_code():
    exported = subprocess.check_output(["nm", "-DC", "--defined-only", onnx_fuse._commands.PROGRAM], text=True)
    # An optimized build inlines these.
    assert "::size() const" not in exported


def test_reads_test_data_sets(cli):
    for length in (5, 6):
        os.makedirs(f"data/test_data_set_{length}")
        tensor = onnx.numpy_helper.from_array(np.ones((1, length, 64), np.float32))
        onnx.save_tensor(tensor, f"data/test_data_set_{length}/input_0.pb")
    printed = cli("check", "model.onnx", "model.onnx", "--inputs", "data")
    assert "x[1,5,64]" in printed and "x[1,6,64]" in printed


def test_bad_inputs_are_named(cli):
    np.savez("name.npz", z=DATA)
    np.savez("shape.npz", x=DATA)
    np.savez("object.npz", x=np.array([{}]))
    Path("cut.npz").write_bytes(Path("shape.npz").read_bytes()[:200])
    causes = {
        "name": "no input 'z'",
        "shape": "does not fit",
        "object": "dtype",
        "cut": "as .npz",
        "gone": "No such file",
    }
    for name, cause in causes.items():
        printed = cli("check", "model.onnx", "--inputs", f"{name}.npz", code=2)
        assert f"{name}.npz: " in printed and cause in printed
    assert "not a number" in cli("check", "model.onnx", "wrong.onnx", "--atol", "nan", code=2)


def test_a_fused_model_runs_both_ways(cli):
    printed = cli("model.onnx", "out.onnx", "--fuse-all", "--min-fused", "100")
    assert "heads (kernels)" in printed and "heads (function bodies)" in printed
    assert "fused: " in cli("bench", "model.onnx", "out.onnx", "--seconds", "0")
    assert re.search("min-speedup +FAILED", cli("check", "model.onnx", "out.onnx", "--min-speedup", "1e6", code=1))


def test_a_failed_check_keeps_the_old_output(cli):
    Path("out.onnx").write_text("old")
    assert "was not written" in cli("model.onnx", "out.onnx", "--target", "standard", "--min-fused", "50", code=1)
    assert Path("out.onnx").read_text() == "old"
    assert sorted(os.listdir()) == ["model.onnx", "out.onnx", "wrong.onnx"]


def test_check_follows_what_was_asked_for(cli):
    cli("model.onnx", "out.onnx", "--input-shape", "x:1,7,64", "--outputs", "gelu", "--check")
    assert re.search("interface +FAILED", cli("check", "model.onnx", "out.onnx", code=1))
    cli("check", "model.onnx", "out.onnx", "--input-shape", "x:1,7,64", "--outputs", "gelu")


def test_external_data_behind_symbolic_links(cli):
    os.makedirs("blobs")
    os.makedirs("snapshot")
    onnx.save(onnx.load("model.onnx"), "blobs/m.onnx", save_as_external_data=True, location="m.data")
    for name, blob in (("m.onnx", "1"), ("m.data", "2")):
        os.rename(f"blobs/{name}", f"blobs/{blob}")
        os.symlink(f"../blobs/{blob}", f"snapshot/{name}")
    cli("snapshot/m.onnx", "out.onnx", "--check")
    assert "gelu_half" in cli("check", "snapshot/m.onnx", "wrong.onnx", code=1)
