"""Usage: make_stored_models.py ONNX_FUSE FOLDER [CASE...]. Needs pip's onnx and onnxruntime.

Writes fused models in the current format, each beside its inputs and the outputs of its unfused original. Run it
once for each new format, into a new folder: later releases must run the old files as they are.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime


class Case(NamedTuple):
    graph: str  # Inputs whose names start with w become weights.
    tolerance: float = 1e-5  # Of the largest output.
    flags: tuple[str, ...] = ()


LINEAR = """(T[5, 24] x, T[24, 40] w, T[40] w_bias) => (T[5, 40] y) {
  product = MatMul(x, w)  sum = Add(product, w_bias)  y = Gelu(sum) }"""

ELEMENTWISE = """(float[3, 2, 10] x, float[5] w, bool[3, 1, 1] keep) => (float[2, 3, 10] y) {
  a, b = Split <axis = -1, num_outputs = 2> (x)  gate = Sigmoid(a)  gated = Mul(gate, b)  scaled = Div(b, w)
  joined = Concat <axis = 2> (gated, scaled)  chosen = Where(keep, joined, x)
  y = Transpose <perm = [1, 0, 2]> (chosen) }"""

NORM = """(float[3, 37] x, float[3, 37] skip, float[37] w, float[37] w_bias) => (float[3, 37] y, float[3, 37] sum) {
  sum = Add(x, skip)  y = LayerNormalization(sum, w, w_bias) }"""

ATTENTION = """(float[2, 13, 8] q, float[2, 7, 8] k, float[2, 7, 8] v, float[13, 7] bias) => (float[2, 13, 8] y) {
  turned = Transpose <perm = [0, 2, 1]> (k)  scores = MatMul(q, turned)  biased = Add(scores, bias)
  shares = Softmax(biased)  y = MatMul(shares, v) }"""

GATHER = """(int64[2, 3] ids, float[4, 12] w) => (float[2, 12] y) <int64[1] axes = {1}> {
  rows = Gather(w, ids)  y = ReduceMean <keepdims = 0> (rows, axes) }"""

CONV = """(float[1, 6, 8, 10] x, float[20, 3, 3, 3] w, float[20] w_bias, float[20, 1, 3, 3] w_depthwise,
  float[20, 8, 2, 2] w_up, float[8, 1, 1, 2] w_spread) => (float[1, 8, ?, ?] y, float[1, 20, 5, 7] z)
  <float[4] scales = {1, 1, 2, 1.5}, int64[8] pads = {0, 0, 1, 0, 0, 0, 0, 2}, int64[4] sizes = {1, 20, 5, 7}> {
  a = Conv <group = 2, pads = [1, 1, 1, 1]> (x, w, w_bias)  b = Relu(a)
  c = Conv <group = 20, auto_pad = "SAME_UPPER"> (b, w_depthwise)
  d = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (c)  e = AveragePool <kernel_shape = [1, 2]> (d)
  f = Pad <mode = "reflect"> (e, pads)  g = Resize <mode = "linear"> (f, , scales)
  h = ConvTranspose <strides = [2, 2]> (g, w_up)  y = ConvTranspose <group = 8> (h, w_spread)
  z = Resize <mode = "linear"> (d, , , sizes) }"""

WIDE_LINEAR = """(float[5, 128] x, float[128, 40] w, float[40] w_bias) => (float[5, 40] y) {
  product = MatMul(x, w)  y = Add(product, w_bias) }"""

QUANTIZED_CONV = """(int8[1, 5, 6, 6] x, int8[18, 5, 3, 3] w) => (int8[1, 18, 4, 4] y)
  <float scale = {0.5}, int8 zero = {1}, float y_scale = {0.125}> {
  real = DequantizeLinear(x, scale, zero)  filters = DequantizeLinear(w, scale)  sums = Conv(real, filters)
  y = QuantizeLinear(sums, y_scale, zero) }"""

BLOCKED = """(int64[2, 3] ids, uint8[20, 2, 16] w, float[20, 2] w_scales) => (float[2, 3, 20] y)
  <int64[2] flat = {20, 32}> {
  table = Reshape(w, flat)  x = com.microsoft.GatherBlockQuantized <block_size = 32> (table, ids, w_scales)
  y = com.microsoft.MatMulNBits <K = 64, N = 20, bits = 4, block_size = 32> (x, w, w_scales) }"""

ROUNDED = """(float[11, 48] x, uint8[20, 3, 8] w, float[60] w_scales, uint8[40] w_zeros) => (float[11, 20] y) {
  y = com.microsoft.MatMulNBits <K = 48, N = 20, bits = 4, block_size = 16, accuracy_level = 4>
      (x, w, w_scales, w_zeros) }"""

CACHED = """(float[1, 1, 64] qkv, float[1, 1, 5, 16] k, float[1, 1, 5, 16] v, float[8, 8] w_cos, float[8, 8] w_sin)
  => (float[1, 1, 32] y, float[1, 1, 6, 16] all_k, float[1, 1, 6, 16] all_v) <int32[1] last = {5}, int32 total = {6}> {
  y, all_k, all_v = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1, do_rotary = 1>
      (qkv, "", "", k, v, last, total, w_cos, w_sin) }"""

RECURRENT = """(float[2, 3, 5] x, float[1, 48, 5] w, float[1, 48, 16] w_state, float[1, 96] w_bias,
  float[2, 64, 16] w_second, float[2, 64, 16] w_second_state) => (float[2, 2, 3, 16] y, float[2, 3, 16] cell)
  <int64[1] axes = {1}> {
  all = GRU <hidden_size = 16> (x, w, w_state, w_bias)  states = Squeeze(all, axes)
  y, last, cell = LSTM <hidden_size = 16, direction = "bidirectional"> (states, w_second, w_second_state) }"""

RAGGED = """(float[3, 2, 5] x, float[1, 30, 5] w, float[1, 30, 10] w_state) => (float[3, 1, 2, 10] y) {
  y = GRU <hidden_size = 10> (x, w, w_state) }"""

TIED = """(int64[6] ids, float[37, 24] w) => (float[6, 37] y) {
  rows = Gather(w, ids)  x = Tanh(rows)  y = Gemm <transB = 1> (x, w) }"""

CASES = {
    "elementwise": Case(ELEMENTWISE),
    "norm": Case(NORM),
    "matmul_f32": Case(LINEAR.replace("T[", "float[")),
    "matmul_f16": Case(LINEAR.replace("T[", "float16["), 2**-9),
    "matmul_bf16": Case(LINEAR.replace("T[", "float["), 2**-7, ("--precision", "bf16")),
    "attention": Case(ATTENTION),
    "attention_bf16": Case(ATTENTION, 2**-6, ("--precision", "bf16")),
    "gather": Case(GATHER),
    "recurrent": Case(RECURRENT, 1e-4),
    "conv": Case(CONV),
    "conv_integer": Case(QUANTIZED_CONV, 0),
    "matmul_int8": Case(WIDE_LINEAR, 2**-5, ("--precision", "int8")),
    "blocked": Case(BLOCKED),
    "blocked_rounded": Case(ROUNDED, 2**-6),
    "cached_attention": Case(CACHED),
    "ragged_gates": Case(RAGGED, 1e-4),
    "tied": Case(TIED),
}


def write(command: str, path: Path, case: Case) -> None:
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 20, "com.microsoft": 1]> g ' + case.graph)
    random = np.random.default_rng(0)
    arrays = {}
    for value in list(model.graph.input):
        tensor = value.type.tensor_type
        array = random.uniform(-2, 2, [dim.dim_value for dim in tensor.shape.dim])
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        array = (array + 2) * 64 if dtype == np.uint8 else array
        arrays[value.name] = array > 0 if dtype.kind == "b" else array.astype(dtype)
        if value.name.startswith("w"):
            model.graph.initializer.append(onnx.numpy_helper.from_array(arrays.pop(value.name), value.name))
            model.graph.input.remove(value)
    outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, arrays)
    arrays.update(zip((value.name for value in model.graph.output), outputs, strict=True))
    arrays["tolerance"] = np.array(case.tolerance)
    np.savez(path.with_suffix(".npz"), allow_pickle=False, **arrays)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as original:
        onnx.save(model, original.name)
        subprocess.run([command, original.name, path, "--fuse-all", "--no-report", *case.flags], check=True)


if __name__ == "__main__":
    for name in sys.argv[3:] or CASES:
        write(sys.argv[1], Path(sys.argv[2], f"{name}.onnx"), CASES[name])
