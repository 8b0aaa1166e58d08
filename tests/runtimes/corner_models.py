"""Small models on which runtimes differ from ONNX, from their own declarations, or from one another."""

from dataclasses import dataclass, field

import numpy as np
import onnx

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
    return np.asarray(RANDOM.standard_normal(shape), dtype)


def ints(*values):
    return np.array(values, np.int64)


def shape_of(inputs, nodes, opset=17, **values):
    """A model that gives the shape of `a`. A tuple is the shape of an input, and an array is a weight."""
    feed = {name: normal(*value) for name, value in values.items() if isinstance(value, tuple)}
    weights = {name: value for name, value in values.items() if name not in feed}
    return Case(f"{inputs} => (int64[?] y) {{ {nodes} y = Shape(a) }}", feed, weights, opset)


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
    # Sizes that the runtime computes otherwise than ONNX infers them. 10 × 0.7 is 6 in float64, and 7 in float32.
    "resize_then_slice": Case(
        "(float[1,1,10,10] x) => (float[?,?,?,?] y) { a = Resize(x, , k) y = Slice(a, s, e, axes) }",
        dict(x=normal(1, 1, 10, 10)),
        dict(k=F32([1, 1, 0.7, 0.7]), s=ints(0, 0), e=ints(6, 6), axes=ints(2, 3)),
    ),
    "resize_with_a_pinned_batch": Case(
        "(float[N,1,H,W] x, float[1,1,7,7] z) => (float[N,1,?,?] y) { r = Resize(x, , k) a = Add(r, z) y = Erf(a) }",
        dict(x=normal(1, 1, 10, 10), z=normal(1, 1, 7, 7)),
        dict(k=F32([1, 1, 0.7, 0.7])),
        flags=("--input-shape", "x:1,1,-1,-1"),
    ),
    "resize_of_listed_axes": shape_of(
        "(float[1,10] x)", "a = Resize<axes=[1]>(x, , k)", x=(1, 10), k=F32([0.7]), opset=18
    ),
    "resize_of_a_crop": shape_of(
        "(float[4,4] x)",
        'a = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize">(x, r, k)',
        x=(4, 4),
        r=F32([0, 0, 0.5, 0.5]),
        k=F32([2, 2]),
    ),
    "upsample": shape_of("(float[1,10] x)", "a = Upsample(x, k)", x=(1, 10), k=F32([1, 1.3]), opset=9),
    "einsum_broadcasts": Case(
        '(float[1,3,4] a, float[N,4,5] b) => (float[?,?,?] y) { e = Einsum<equation="...ij,...jk->...ik">(a, b)'
        " y = Slice(e, zero, one, zero) }",
        dict(a=normal(1, 3, 4), b=normal(2, 4, 5)),
        dict(zero=ints(0), one=ints(1)),
    ),
    "prelu_broadcasts": shape_of("(float[1,3] x, float[N,3] s)", "a = PRelu(x, s)", x=(1, 3), s=(4, 3)),
    "indices_of_a_scalar": shape_of("(float x)", "a = NonZero(x)", x=()),
    # Half of 1 is 0, and newer runtimes still take one window.
    "pool_wider_than_its_image": shape_of(
        "(float[1,1,N] x)",
        "d = Cast<to=11>(x) p = MaxPool<kernel_shape=[2], strides=[2]>(d) n = Shape<start=2>(x) half = Div(n, two)"
        " a = Slice(p, zero, half, two)",
        x=(1, 1, 1),
        zero=ints(0),
        two=ints(2),
    ),
    "computed_zero_copies": shape_of(
        "(float[N,6] x, float[M] u)",
        "s = Shape(u) t = Concat<axis=0>(s, rest) a = Reshape(x, t)",
        x=(3, 6),
        u=(0,),
        rest=ints(-1),
    ),
    "computed_zero_beside_a_constant": shape_of(
        "(float[N,6] x, float[M] u)",
        "s = Shape(u) t = Concat<axis=0>(s, rest) a = Reshape(x, t)",
        x=(3, 6),
        u=(0,),
        rest=ints(6),
    ),
    "computed_zero_moves_to_another_axis": shape_of(
        "(float[B,S,4] x)",
        "s = Shape<start=1, end=2>(x) t = Concat<axis=0>(s, rest) a = Reshape(x, t)",
        x=(3, 0, 4),
        rest=ints(-1),
    ),
    "two_computed_zeros": shape_of(
        "(float[1,4,L,L] x)",
        "s = Shape<start=2>(x) t = Concat<axis=0>(heads, s) a = Reshape(x, t)",
        x=(1, 4, 0, 0),
        heads=ints(4),
    ),
    "empty_part_of_other_sizes": shape_of(
        "(float[1,P,8] past, float[B,S,8] x)",
        "a = Concat<axis=1>(past, x)",
        past=(1, 0, 8),
        x=(3, 2, 8),
    ),
    "namesakes_meet_in_other_branch": Case(
        "(float[n] a, float[n] b, bool c) => (float[?] y)"
        " { y = If(c)<then_branch=t() => (float[?] p) { p = Add(a, b) },"
        " else_branch=e() => (float[?] q) { s = Shape(b) q = ConstantOfShape(s) }> }",
        dict(a=normal(2), b=normal(5), c=np.array(False)),
    ),
    "namesakes_meet_in_a_loop_that_never_runs": Case(
        '(float[n] a, float[n] b, int64 k) => (float[?] y, int64[1] size) { size = Shape(b) y = Loop(k, "", a)'
        " <body=l(int64 i, bool go, float[?] v) => (bool more, float[?] w) { more = Identity(go) w = Add(a, b) }> }",
        dict(a=normal(2), b=normal(5), k=np.array(0)),
    ),
    # The runtime corrects a standard node's stale declaration, and believes a fused node's.
    "stale_branch_output": Case(
        "(bool c, float[3,64] x) => (float[?,64] y) { o = If(c)<then_branch=t() => (float[1,64] p) { p = Neg(x) },"
        " else_branch=e() => (float[1,64] q) { s = Sigmoid(x) h = Tanh(s) q = Mul(h, x) }> y = Identity(o) }",
        dict(c=np.array(False), x=normal(3, 64)),
    ),
    "stale_branch_rank": Case(
        "(bool c, float[3,64] x) => (float[?,64] y) { o = If(c)<then_branch=t() => (float[64] p) { p = Neg(x) },"
        " else_branch=e() => (float[64] q) { s = Sigmoid(x) q = Mul(s, x) }> y = Cos(o) }",
        dict(c=np.array(False), x=normal(3, 64)),
    ),
    "stale_loop_outputs": Case(
        '(float[3,64] x, int64 k) => (float[?,?] y, float[?,?,?] all) { y, all = Loop(k, "", x)'
        " <body=l(int64 i, bool go, float[3,64] v) => (bool more, float[1,64] w, float[1,64] each)"
        " { more = Identity(go) s = Sigmoid(v) w = Mul(s, v) each = Tanh(s) }> }",
        dict(x=normal(3, 64), k=np.array(2)),
    ),
    "stale_scan_outputs": Case(
        "(float[3,64] first, float[T,3,64] x) => (float[?,?] y, float[?,?,?] all) { y, all = Scan(first, x)"
        " <num_scan_inputs=1, body=l(float[3,64] v, float[3,64] row) => (float[1,64] w, float[1,64] each)"
        " { s = Sigmoid(v) w = Mul(s, row) each = Tanh(s) }> }",
        dict(first=normal(3, 64), x=normal(2, 3, 64)),
    ),
    "stale_output_with_a_reader": Case(
        "(float[3,64] x, int64 k) => (float[1,64] y, float[?,?] z) { s = Sigmoid(x) y = Mul(s, x)"
        " a = CumSum(y, k) b = CumSum(a, k) z = CumSum(b, k) }",
        dict(x=normal(3, 64), k=np.array(0)),
    ),
    "stale_rank_of_an_output": Case(
        "(float[3,64] x, int64 k) => (float[64] y, float[?,?] z) { s = Sigmoid(x) y = Mul(s, x)"
        " h = Hardmax<axis=1>(y) z = CumSum(h, k) }",
        dict(x=normal(3, 64), k=np.array(0)),
    ),
    "stale_rank_in_value_info": Case(
        "(float[N,3] x) => (int64[N] y) <int64[N] e> { i = ArgMax<axis=1>(x)"
        " e = ai.onnx.ml.ArrayFeatureExtractor(classes, i) y = Reshape(e, flat) }",
        dict(x=normal(5, 3)),
        dict(classes=ints(4, 5, 6), flat=ints(-1)),
        imports=', "ai.onnx.ml": 1',
    ),
    "domain_imported_twice": Case(
        "(float[2,3,4] x) => (float[2,3,4] y) { a = Tanh(x) b = Softmax(a) c = Mul(b, x) y = Erf(c) }",
        dict(x=normal(2, 3, 4)),
        opset=11,
        imports=', "": 13',
    ),
    "domain_not_imported": Case(
        "(float[2,3,4] x) => (float[2,3,4] y) { a = com.microsoft.Gelu(x) b = Mul(a, x) y = Erf(b) }",
        dict(x=normal(2, 3, 4)),
    ),
    "sequence_identity_before_opset_14": Case(
        "(float[2] x, bool c) => (float[?] y) { none = SequenceEmpty() one = SequenceInsert(none, x)"
        " s = If(c)<then_branch=t() => (seq(float[?]) p) { p = SequenceEmpty() },"
        " else_branch=e() => (seq(float[?]) q) { q = SequenceInsert(one, x) }> y = ConcatFromSequence<axis=0>(s) }",
        dict(x=normal(2), c=np.array(False)),
        opset=13,
    ),
    "split_sizes_go_external": Case(
        "(float[128,3] x) => (float[3] y) { s = SplitToSequence<keepdims=0>(x) y = SequenceAt(s, k) }",
        dict(x=normal(128, 3)),
        dict(k=np.array(5)),
        opset=13,
        flags=("--external-data",),
    ),
    "large_fold_fails_in_other_branch": Case(
        "(float[N] x, bool c) => (float[?] y) { y = If(c)<then_branch=t() => (float[?] p) { p = Neg(x) },"
        " else_branch=e() => (float[?] q) { q = Gather(w, i) }> }",
        dict(x=normal(2), c=np.array(True)),
        dict(w=normal(20000), i=np.arange(1, 20001)),
    ),
    "opset_raises_float16_clip": Case(
        "(float16[4] x) => (float16[4] y, float16[4] z) { y = Clip<min=0.0, max=6.0>(x) z = Clip<min=0.0>(x) }",
        dict(x=F16([-1, 2, 7, np.inf])),
        opset=10,
        flags=("--opset", "13"),
    ),
    "bf16_raises_float16_pad": Case(
        "(float16[4] x) => (float16[6] y) { y = Pad<pads=[1,1], value=2.0>(x) }",
        dict(x=normal(4, dtype=F16)),
        opset=10,
        flags=("--precision", "bf16"),
    ),
    "opset_raises_group_norm": Case(
        "(float[1,4,3] x) => (float[1,4,3] y) { y = GroupNormalization<num_groups=2>(x, s, s) }",
        dict(x=normal(1, 4, 3)),
        dict(s=normal(2)),
        opset=18,
        flags=("--opset", "21"),
    ),
    "opset_raises_softmax_that_a_branch_reads": Case(
        "(float[2,3,4] x, bool c) => (float[?,?,?] y, float[2,3,4] h) { s = Softmax(x) h = Hardmax(x) y = If(c)"
        "<then_branch=t() => (float[?,?,?] p) { p = Neg(s) }, else_branch=e() => (float[?,?,?] q) { q = Abs(s) }> }",
        dict(x=normal(2, 3, 4), c=np.array(True)),
        opset=11,
        flags=("--opset", "14"),
    ),
    "opset_raises_the_runtimes_own_norm": Case(
        "(float[2,8] x) => (float[2,8] y) { a = LayerNormalization(x, s, s) y = SimplifiedLayerNormalization(a, s) }",
        dict(x=normal(2, 8)),
        dict(s=normal(8)),
        opset=12,
        flags=("--opset", "17"),
    ),
    # Given a static input, ONNX infers a last window that the runtime drops.
    "folding_uncovers_a_faulty_rule": Case(
        "(float[4] x, float[1,1,2] z) => (float[?,?,?] y) { s = Shape(x) t = Concat<axis=0>(ones, s) r = Reshape(x, t)"
        " p = MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>(r) y = Add(p, z) }",
        dict(x=normal(4), z=normal(1, 1, 2)),
        dict(ones=ints(1, 1)),
    ),
}
