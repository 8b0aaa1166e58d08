"""Ops on their own, in the form of regions.py. The cost rule in passes/fuse/gain.cc follows their timings."""

SIZES = [dict(S=64, H=384), dict(S=2048, H=1024)]
MATRIX = "float[1,S,H] x"

SAME_SHAPE = {
    "relu": "Relu(x)",
    "sigmoid": "Sigmoid(x)",
    "tanh": "Tanh(x)",
    "erf": "Erf(x)",
    "exp": "Exp(x)",
    "sin": "Sin(x)",
    "elu": "Elu(x)",
    "softplus": "Softplus(x)",
    "softsign": "Softsign(x)",
    "hard_swish": "HardSwish(x)",
    "hard_sigmoid": "HardSigmoid(x)",
    "round": "Round(x)",
    "square": "Pow(x, two)",
    "pow": "Pow(k_quick, x)",
    "scale": "Mul(x, k_quick)",
    "softmax": "Softmax(x)",
    "log_softmax": "LogSoftmax(x)",
    "softmax_columns": "Softmax<axis=1>(x)",
}

REGIONS = {name: (MATRIX, "float[1,S,H] y", f"y = {call}", SIZES) for name, call in SAME_SHAPE.items()} | {
    "add": (f"{MATRIX}, float[1,S,H] r", "float[1,S,H] y", "y = Add(x, r)", SIZES),
    "where": (f"{MATRIX}, bool[1,S,H] keep", "float[1,S,H] y", "y = Where(keep, x, lowest)", SIZES),
    "layer_norm": (
        f"{MATRIX}, float[H] w_g, float[H] w_b",
        "float[1,S,H] y",
        "y = LayerNormalization(x, w_g, w_b)",
        SIZES,
    ),
    "instance_norm": (
        f"{MATRIX}, float[S] w_g, float[S] w_b",
        "float[1,S,H] y",
        "y = InstanceNormalization(x, w_g, w_b)",
        SIZES,
    ),
    "mean_rows": (MATRIX, "float[1,S,1] y", "y = ReduceMean<axes=[2]>(x)", SIZES),
    "mean_columns": (MATRIX, "float[1,1,H] y", "y = ReduceMean<axes=[1]>(x)", SIZES),
    "transpose": (MATRIX, "float[1,H,S] y", "y = Transpose<perm=[0,2,1]>(x)", SIZES),
    "transpose_heads": ("float[1,S,12,64] x", "float[1,12,S,64] y", "y = Transpose<perm=[0,2,1,3]>(x)", SIZES),
    "short_broadcast": ("float[S,H,3] x, float[3] w_b", "float[S,H,3] y", "y = Add(x, w_b)", SIZES),
}
