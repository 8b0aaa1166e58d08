"""Usage: decoders.py ONNX_FUSE [COUNT [FIRST]]. Seeded forms of the decoders' ops must keep their results."""

import sys
import tempfile
from collections import Counter

import numpy as np
import onnx
import ways
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"
# Old releases take some forms without computing them: they see one more key in a window, restart the cache at a
# second prompt, leave a padded query undefined, read past a score bias that is broadcast, and misapply a mask
# in cross-attention.
IS_RECENT = tuple(map(int, ways.onnxruntime.__version__.split(".")[:2])) >= (1, 30)


class Draft:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.feed, self.constants, self.nodes, self.outputs = {}, [], [], []
        self.opset, self.tolerance = 17, 2e-5

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def floats(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def integers(self, dtype, low, high, *shape):
        return self.random.integers(low, high, shape).astype(dtype)

    def input(self, array):
        self.feed[name := f"x{len(self.feed)}"] = array
        return name

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(array, name := f"c{len(self.constants)}"))
        return name

    def maybe(self, make):
        return make() if self.pick(True, False) else ""

    def op(self, op_type, inputs, ranks, domain=MICROSOFT, **attributes):
        names = [f"y{len(self.outputs) + i}" for i in range(len(ranks))]
        self.outputs += [helper.make_tensor_value_info(n, 1, [None] * r) for n, r in zip(names, ranks, strict=True)]
        while not inputs[-1]:
            inputs = inputs[:-1]
        self.nodes.append(helper.make_node(op_type, inputs, names, domain=domain, **attributes))

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.feed.items()
        ]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        graph = helper.make_graph(self.nodes, "draft", inputs, self.outputs, self.constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def blocked_product(d):
    bits, block, columns = d.pick(4, 4, 8), d.pick(16, 32, 64, 128), d.pick(5, 48, 100)
    depth = d.pick(block, 3 * block, 2 * block + 8)
    blocks = -(-depth // block)
    codes = d.constant(d.integers(np.uint8, 0, 256, columns, blocks, block * bits // 8))
    scales = d.constant(d.pick(d.floats(columns, blocks), d.integers(np.float32, -9, 9, columns, blocks)))
    zeros = d.maybe(lambda: d.constant(d.integers(np.uint8, 0, 256, columns, -(-blocks * bits // 8))))
    bias = d.maybe(lambda: d.constant(d.floats(columns)))
    level = d.pick(0, 4)
    # ONNX Runtime rounds the rows only where it has a kernel for that.
    d.tolerance = 2e-2 if level == 4 else d.tolerance
    layout = {"bits": bits, "block_size": block}
    rows = d.input(d.floats(2, d.pick(1, 3, 20), depth))
    d.op("MatMulNBits", [rows, codes, scales, zeros, "", bias], [3], K=depth, N=columns, accuracy_level=level, **layout)
    if depth % block == 0 and d.pick(True, False):
        d.nodes.append(helper.make_node("Reshape", [codes, d.constant(np.array([columns, -1]))], ["table"]))
        indices = d.input(d.integers(np.int64, -columns, columns, 2, 3))
        d.op("GatherBlockQuantized", ["table", indices, scales, zeros], [3], **layout)


def group_query_attention(d):
    groups, size, added = d.pick(1, 2), d.pick(16, 48), d.pick(1, 1, 5, 40)
    heads, past = groups * d.pick(1, 3), d.pick(0, 3, 300) if IS_RECENT or added == 1 else 0
    batch = 1 if past > 0 and added > 1 else 2
    total = past + added
    last = np.full(batch, total - 1, np.int32)
    last[0] = d.random.integers(total) if past == 0 or added == 1 else last[0]
    widths = d.pick([heads + 2 * groups], [heads, groups, groups])
    qkv = [d.input(d.floats(batch, added, width * size)) for width in widths] + [""] * (3 - len(widths))
    capacity = d.pick(past, total + 9)
    caches = [d.input(d.floats(batch, groups, capacity, size)) for _ in range(2)]
    pairs = d.pick(0, 8, size // 2)
    tables = [d.constant(d.floats(total + 9, pairs)) if pairs else "" for _ in range(2)]
    window = d.pick(None, 4) if IS_RECENT else None
    last[0] = last[0] if added == 1 or (IS_RECENT and not window) else total - 1
    d.op(
        "GroupQueryAttention",
        [*qkv, *caches, d.input(last), d.input(np.array(total, np.int32)), *tables],
        [3, 4, 4],
        num_heads=heads,
        kv_num_heads=groups,
        do_rotary=int(pairs > 0),
        rotary_interleaved=d.pick(0, 1),
        scale=d.pick(None, 0.1),
        softcap=d.pick(None, 2.0),
        local_window_size=window,
    )


def key_mask(d, queries, keys):
    if keys != queries and not IS_RECENT:
        return ""
    masks = [d.integers(np.int32, 0, 2, 2, keys), d.integers(np.int32, 0, 2, 2, queries, keys)]
    # A query that sees no key has only the digits that -10000 leaves its scores.
    for mask in masks:
        mask[..., 0] = 1
    return d.maybe(lambda: d.input(d.pick(d.integers(np.int32, 1, keys + 1, 2), *masks)))


def score_bias(d, heads, queries, keys):
    batch, heads = (d.pick(1, 2), d.pick(1, heads)) if IS_RECENT else (2, heads)
    return d.input(d.floats(batch, heads, queries, keys))


def multi_head_attention(d):
    heads, size, queries, causal = d.pick(1, 3), d.pick(8, 20), d.pick(1, 4, 33), d.pick(0, 0, 1)
    added, value_size = queries if causal else d.pick(queries, 50), d.pick(size, size, 12)
    in_heads = d.pick(False, False, True)
    past = 0 if in_heads else d.pick(0, 0, 7, 140)
    keys = past + added
    kv = [d.floats(2, heads, added, s) if in_heads else d.floats(2, added, heads * s) for s in (size, value_size)]
    inputs = [
        *map(d.input, [d.floats(2, queries, heads * size), *kv]),
        d.maybe(lambda: d.constant(d.floats(heads * (2 * size + value_size)))),
        key_mask(d, queries, keys),
        d.maybe(lambda: score_bias(d, heads, queries, keys)),
        *(d.input(d.floats(2, heads, past, s)) if past else "" for s in (size, value_size)),
    ]
    ranks = [3, 4, 4] if past else [3]
    d.op("MultiHeadAttention", inputs, ranks, num_heads=heads, unidirectional=causal or None, scale=d.pick(None, 0.1))


def projected_attention(d):
    heads, length, width = d.pick(2, 4), d.pick(1, 19), 32
    sizes = d.pick([width] * 3, [64, 64, 32])
    past = d.pick(None, None, 0, 1, 90) if sizes[0] == width else None
    keys, ranks = length + (past or 0), [3] if past is None else [3, 5]
    cache = d.input(d.floats(2, 2, heads, past, width // heads)) if past else ""
    bias, mask = d.constant(d.floats(sum(sizes))), key_mask(d, length, keys)
    options = {"num_heads": heads, "unidirectional": d.pick(0, 1), "scale": d.pick(None, 0.1)}
    if sizes[0] == width and d.pick(True, False):
        columns = d.pick((), (3 * width,))
        inputs = [
            d.input(d.integers(np.uint8, 0, 256, 2, length, width)),
            d.constant(d.integers(np.int8, -60, 60, width, 3 * width)),
            bias,
            d.input(np.array(0.01, np.float32)),
            d.constant(np.array(d.floats(*columns) / 200, np.float32)),
            mask,
            d.input(np.array(120, np.uint8)),
            d.maybe(lambda: d.constant(np.zeros(columns, np.int8))),
            cache,
        ]
        return d.op("QAttention", inputs, ranks, **options)
    inputs = [d.input(d.floats(2, length, width)), d.constant(d.floats(width, sum(sizes)) / 5), bias, mask, cache]
    inputs.append("" if past else d.maybe(lambda: score_bias(d, heads, length, keys)))
    return d.op("Attention", inputs, ranks, qkv_hidden_sizes=sizes, **options)


def standard_attention(d):
    d.opset = 23
    groups, size, queries, rank = d.pick(1, 2), d.pick(8, 20), d.pick(1, 4, 33), d.pick(3, 4)
    heads, added, past = groups * d.pick(1, 3), d.pick(queries, 50), d.pick(0, 7)
    qkv = [
        d.floats(2, count, length, width) if rank == 4 else d.floats(2, length, count * width)
        for count, length, width in [(heads, queries, size), (groups, added, size), (groups, added, 12)]
    ]
    shape = (*d.pick((), (heads,), (1,), (2, 1), (1, heads), (2, heads)), queries, past + added)
    mask = d.maybe(lambda: d.input(d.pick(d.floats(*shape), d.floats(*shape) > -1)))
    caches = [d.input(d.floats(2, groups, past, s)) if past else "" for s in (size, 12)]
    counts = {"q_num_heads": heads, "kv_num_heads": groups} if rank == 3 else {}
    options = {"is_causal": d.pick(0, 1), "scale": d.pick(None, 0.1), "softcap": d.pick(None, None, 2.0)}
    d.op("Attention", [*map(d.input, qkv), mask, *caches], [rank, 4, 4] if past else [rank], "", **counts, **options)


def rotary_embedding(d):
    heads, size, length, rank, rotated = 3, d.pick(16, 40), d.pick(1, 9), d.pick(3, 4), d.pick(0, 8)
    x = d.input(d.floats(2, heads, length, size) if rank == 4 else d.floats(2, length, heads * size))
    tables = [d.constant(d.floats(30, (rotated or size) // 2)) for _ in range(2)]
    ids = d.integers(np.int64, 0, 30, 2, length)
    options = {"num_heads": heads, "rotary_embedding_dim": rotated, "interleaved": d.pick(0, 1)}
    if d.pick(True, False):
        d.opset = 23
        if d.pick(True, False):
            rows = [d.input(d.floats(2, length, (rotated or size) // 2)) for _ in tables]
            return d.op("RotaryEmbedding", [x, *rows], [rank], "", **options)
        return d.op("RotaryEmbedding", [x, *tables, d.input(ids)], [rank], "", **options)
    return d.op("RotaryEmbedding", [x, d.input(d.pick(ids, np.array([5]))), *tables], [rank], **options)


FORMS = [
    blocked_product,
    group_query_attention,
    multi_head_attention,
    projected_attention,
    standard_attention,
    rotary_embedding,
]


def attempt(draft, command, library, scratch):
    original, fused = f"{scratch}/original.onnx", f"{scratch}/fused.onnx"
    onnx.save(draft.model(), original)
    try:
        expected = ways.run(original, draft.feed, "optimizer off")
    except ways.Failure:
        return "not in this runtime"

    def judge(actual):
        for name, want in expected.items():
            np.testing.assert_allclose(actual[name], want, 0, draft.tolerance * np.abs(want).max(), err_msg=name)

    ways.fuse(command, original, fused, "--fuse-all")
    ways.compare(fused, draft.feed, ways.LEVELS, library, judge)
    ways.compare_rebuilt(command, fused, draft.feed, ways.LEVELS, judge)
    ways.fuse(command, original, f"{scratch}/standard.onnx", "--target=standard")
    ways.compare(f"{scratch}/standard.onnx", draft.feed, ways.LEVELS, None, judge)
    return "left" if any(node.op_type == draft.nodes[-1].op_type for node in onnx.load(fused).graph.node) else "fused"


def main(command, count=180, first=0):
    library = ways.ops_library(command)
    counts = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(int(first), int(first) + int(count)):
            draft = Draft(seed)
            FORMS[seed % len(FORMS)](draft)
            try:
                counts[attempt(draft, command, library, scratch)] += 1
            except ways.Failure as failure:
                counts["failed"] += 1
                print(f"seed {seed}: {failure}\n{helper.printable_node(draft.nodes[-1])}")
    return ways.conclude("decoders", counts) or counts["fused"] == 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
