#!/usr/bin/env python3
"""Writes example.onnx: a transformer's feed-forward block, spelled as exporters spell it. Needs onnx and numpy."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

GRAPH = """
<ir_version: 8, opset_import: ["": 14], producer_name: "onnx-fuse example">
feed_forward (float[batch, sequence, 64] x) => (float[batch, sequence, 4, 16] heads) {
  [up] up = MatMul(x, up_weight)
  [up_bias] biased = Add(up, up_bias)
  [sqrt2] sqrt2 = Constant<value = float {1.4142135}>()
  [one] one = Constant<value = float {1}>()
  [half] half = Constant<value = float {0.5}>()
  [gelu_div] scaled = Div(biased, sqrt2)
  [gelu_erf] erf = Erf(scaled)
  [gelu_add] shifted = Add(erf, one)
  [gelu_mul] gated = Mul(biased, shifted)
  [gelu_half] gelu = Mul(gated, half)
  [down] down = MatMul(gelu, down_weight)
  [down_bias] projected = Add(down, down_bias)
  [dropout] dropped = Dropout(projected)
  [residual] sum = Add(dropped, x)
  [two] two = Constant<value = float {2}>()
  [epsilon] epsilon = Constant<value = float {0.00001}>()
  [norm_mean] mean = ReduceMean<axes = [-1]>(sum)
  [norm_sub] centered = Sub(sum, mean)
  [norm_pow] squared = Pow(centered, two)
  [norm_variance] variance = ReduceMean<axes = [-1]>(squared)
  [norm_epsilon] padded = Add(variance, epsilon)
  [norm_sqrt] deviation = Sqrt(padded)
  [norm_div] normal = Div(centered, deviation)
  [norm_scale] weighted = Mul(normal, norm_scale)
  [norm_bias] y = Add(weighted, norm_bias)
  [shape] shape = Shape(y)
  [leading] leading = Constant<value = int64[2] {0, 1}>()
  [trailing] trailing = Constant<value = int64[2] {4, -1}>()
  [gather] sizes = Gather(shape, leading)
  [concat] target = Concat<axis = 0>(sizes, trailing)
  [split_heads] heads = Reshape(y, target)
}
"""
WEIGHTS = {
    "up_weight": (64, 128),
    "up_bias": (128,),
    "down_weight": (128, 64),
    "down_bias": (64,),
    "norm_scale": (64,),
    "norm_bias": (64,),
}

if __name__ == "__main__":
    model = parser.parse_model(GRAPH)
    random = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.2, shape).astype(np.float32), name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_name("example.onnx"))
