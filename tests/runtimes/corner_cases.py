"""Usage: corner_cases.py ONNX_FUSE [NAME...]. Small models on which runtimes differ from ONNX, or from one another."""

import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import onnx
import ways

F16, F32 = np.float16, np.float32
RANDOM = np.random.default_rng(0)


@dataclass
class Case:
    graph: str
    feed: dict
    weights: dict = field(default_factory=dict)
    opset: int = 17
    imports: str = ""
    flags: tuple = ()

    def model(self):
        header = f'<ir_version: 8, opset_import: ["": {self.opset}{self.imports}]>'
        model = onnx.parser.parse_model(f"{header} g {self.graph}")
        for name, weight in self.weights.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(weight), name))
        return model


def normal(*shape, dtype=F32):
    return RANDOM.standard_normal(shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def gated_halves(x, y):
    return (
        f"{x}a = Slice({x}, zero, half, one) {x}b = Slice({x}, half, end, one)"
        f" {x}s = Sigmoid({x}a) {x}t = Tanh({x}b) {y} = Mul({x}s, {x}t) "
    )


CASES = {
    # The runtime retypes a float16 node whose neighbours run in float32.
    "float16_between_convs": Case(
        "(float16[1,64,L] x) => (float16[1,64,L] y) { a = Conv(x, w) d = Div(a, root) e = Erf(d) p = Add(e, one)"
        " m = Mul(a, p) g = Mul(m, half) y = Conv(g, w) }",
        dict(x=normal(1, 64, 100, dtype=F16)),
        dict(w=normal(64, 64, 1, dtype=F16) / 8, root=F16(1.4142), one=F16(1), half=F16(0.5)),
    ),
    "float16_product_between_others": Case(
        "(float16[N,64] x) => (float16[N,64] y) { a = Hardmax(x) m = MatMul(a, w) t = Tanh(m)"
        ' y = Einsum<equation="ij,jk->ik">(t, v) }',
        dict(x=normal(5, 64, dtype=F16)),
        dict(w=normal(64, 64, dtype=F16), v=normal(64, 64, dtype=F16)),
    ),
    "float16_clip_without_bound": Case(
        "(float16[N] x) => (float16[N] y) { a = Clip(x, low) b = Sqrt(a) c = Log(b) y = Mul(c, b) }",
        dict(x=F16([np.inf, 1])),
        dict(low=F16(1)),
    ),
    # The next three are as onnxruntime.transformers writes them.
    "norm_without_stash_type": Case(
        "(float[B,S,64] x) => (float[B,S,64] y) { a = MatMul(x, w) y = LayerNormalization<epsilon=1e-5>(a, s, s) }",
        dict(x=normal(2, 3, 64)),
        dict(s=normal(64), w=normal(64, 64)),
        opset=14,
    ),
    "norm_without_attributes": Case(
        "(float[B,S,64] x) => (float[B,S,64] y) { a = MatMul(x, w) y = SimplifiedLayerNormalization(a, s) }",
        dict(x=normal(2, 3, 64)),
        dict(s=normal(64), w=normal(64, 64)),
    ),
    "norm_takes_scale_type": Case(
        "(float16[2,8] x) => (float16[2,8] y)"
        " { a = SimplifiedLayerNormalization<epsilon=1e-5, stash_type=1>(x, w) y = Cast<to=10>(a) }",
        dict(x=normal(2, 8, dtype=F16)),
        dict(w=normal(8)),
    ),
    "two_regions_that_slice": Case(
        f"(float[1,128] p, float[1,128] q) => (float[1,64] y, float[1,64] z)"
        f" {{ {gated_halves('p', 'y')} {gated_halves('q', 'z')} }}",
        dict(p=normal(1, 128), q=normal(1, 128)),
        dict(zero=ints(0), half=ints(64), end=ints(128), one=ints(1)),
    ),
    "reduced_axis_named_twice": Case(
        "(float[2,3] x) => (float[?,?] y) { a = Tanh(x) b = ReduceMean<axes=[1,-1]>(a) y = Erf(b) }",
        dict(x=normal(2, 3)),
    ),
    "squeezed_axis_named_twice": Case(
        "(float[2,1,3] x) => (float[?,?] y) { a = Tanh(x) b = Squeeze(a, axes) y = Erf(b) }",
        dict(x=normal(2, 1, 3)),
        dict(axes=ints(1, -2)),
    ),
}


def like(expected):
    def judge(actual):
        assert list(actual) == list(expected)
        for name, want in expected.items():
            scale = np.abs(want[np.isfinite(want)]).max(initial=0)
            error = 4e-3 if want.dtype == F16 else 1e-5 if want.dtype == F32 else 0
            np.testing.assert_allclose(actual[name], want, rtol=0, atol=error * scale, err_msg=name)
            assert (actual[name].shape, actual[name].dtype) == (want.shape, want.dtype), name

    return judge


def main(command, *names):
    library = ways.ops_library(command)
    counts = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        original, fused = f"{scratch}/original.onnx", f"{scratch}/fused.onnx"
        for name in names or CASES:
            case = CASES[name]
            model = case.model()
            for index, node in enumerate(model.graph.node):
                node.name = f"n{index}"
            onnx.save(model, original)
            try:
                for flags in ((), ("--fuse-all",)):
                    ways.fuse(command, original, fused, *case.flags, *flags)
                    compared = ways.compare(original, fused, case.feed, library, like)
                counts["passed" if compared else "not run by the runtime"] += 1
                if not compared:
                    print(f"not run: {name}")
            except ways.Failure as error:
                counts["failed"] += 1
                print(f"FAILED {name}: {error}", flush=True)
    return ways.conclude("corner cases", counts) or counts["passed"] < 0.8 * counts.total()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
