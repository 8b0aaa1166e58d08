"""Regions from other architectures, in the form of regions.py. They keep the kernels general."""

from regions import LAYER_NORM


def ints(name: str, *values: int) -> str:
    return f"{name} = Constant<value=int64[{len(values)}]{{{','.join(map(str, values))}}}>() "


# fmt: off
REGIONS = {
    # T5 and Stable Diffusion
    "geglu": (
        "float[1,S,2560] x, float[2560] w_b", "float[1,S,1280] y",
        """h = Add(x, w_b) a, g = Split<axis=-1>(h) d = Div(g, sqrt2) e = Erf(d) p = Add(e, one) m = Mul(g, p)
        n = Mul(m, half) y = Mul(a, n)""",
        [dict(S=256), dict(S=4096)]),
    # Swin
    "window_softmax": (
        "float[W,3,49,49] x, float[1,3,49,49] w_bias, float[W,1,49,49] mask", "float[W,3,49,49] y",
        "b = Add(x, w_bias) m = Add(b, mask) y = Softmax<axis=-1>(m)",
        [dict(W=64), dict(W=1024)]),
    # Gemma 2
    "soft_cap": (
        "float[1,8,S,S] x, float[1,1,S,S] mask", "float[1,8,S,S] y",
        "d = Div(x, three) t = Tanh(d) c = Mul(t, three) m = Add(c, mask) y = Softmax<axis=-1>(m)",
        [dict(S=150), dict(S=1000)]),
    # ConvNeXt V2
    "response_norm": (
        "float[1,H,H,C] x, float[C] w_g, float[C] w_beta", "float[1,H,H,C] y",
        """g = ReduceL2<axes=[1,2]>(x) m = ReduceMean<axes=[-1]>(g) e = Add(m, eps) n = Div(g, e) a = Mul(x, n)
        b = Mul(a, w_g) c = Add(b, w_beta) y = Add(c, x)""",
        [dict(H=14, C=1536), dict(H=96, C=512)]),
    # Sentence embeddings
    "mean_pool": (
        "float[B,S,384] x, int64[B,S] mask", "float[B,384] y",
        ints("last", -1) + ints("rows", 1) + """u = Unsqueeze(mask, last) f = Cast<to=1>(u) k = Mul(x, f)
        t = ReduceSum<keepdims=0>(k, rows) n = ReduceSum<keepdims=0>(f, rows) c = Max(n, eps) m = Div(t, c)
        l = ReduceL2<axes=[1]>(m) d = Max(l, eps) y = Div(m, d)""",
        [dict(B=8, S=100), dict(B=64, S=512)]),
    # BERT
    "embed_norm": (
        "int64[B,S] ids, float[5000,768] w_table, float[1,S,768] w_position, float[768] w_g, float[768] w_beta",
        "float[B,S,768] y",
        "e = Gather(w_table, ids) s = Add(e, w_position) " + LAYER_NORM,
        [dict(B=1, S=100), dict(B=16, S=384)]),
    # Qwen 3
    "head_norm": (
        "float[1,S,2048] x, float[128] w_g", "float[1,16,S,128] y",
        ints("heads", 1, -1, 16, 128) + """s = Reshape(x, heads) sq = Pow(s, two) var = ReduceMean<axes=[-1]>(sq)
        ve = Add(var, eps) sd = Sqrt(ve) n = Div(s, sd) g = Mul(n, w_g) y = Transpose<perm=[0,2,1,3]>(g)""",
        [dict(S=100), dict(S=3000)]),
    # GPT-J
    "interleaved_rotary": (
        "float[1,S,16,64] x, float[1,S,1,64] cos, float[1,S,1,64] sin", "float[1,S,16,64] y",
        ints("i0", 0) + ints("i1", 1) + ints("i2", 2) + ints("i3", 3) + ints("i4", 4) + ints("i64", 64)
        + ints("flat", 0, 0, 0, 64) + """even = Slice(x, i0, i64, i3, i2) odd = Slice(x, i1, i64, i3, i2) n = Neg(odd)
        a = Unsqueeze(n, i4) b = Unsqueeze(even, i4) c = Concat<axis=4>(a, b) rot = Reshape(c, flat)
        p = Mul(x, cos) q = Mul(rot, sin) y = Add(p, q)""",
        [dict(S=200), dict(S=6000)]),
    # VITS
    "wavenet_gate": (
        "float[1,384,T] x, float[1,384,1] g", "float[1,192,T] y",
        "h = Add(x, g) a, b = Split<axis=1>(h) t = Tanh(a) s = Sigmoid(b) y = Mul(t, s)",
        [dict(T=333), dict(T=20000)]),
    # StyleTTS
    "adaptive_instance_norm": (
        "float[1,C,T] x, float[C] w_s, float[C] w_t, float[1,C,1] g, float[1,C,1] b", "float[1,C,T] y",
        "n = InstanceNormalization(x, w_s, w_t) p = Add(g, one) m = Mul(n, p) h = Add(m, b) y = LeakyRelu(h)",
        [dict(C=512, T=301), dict(C=128, T=50001)]),
    # YOLOv4
    "batch_norm_mish": (
        "float[1,C,H,H] x, float[C] w_s, float[C] w_b, float[C] w_m, float[C] w_v", "float[1,C,H,H] y",
        "n = BatchNormalization(x, w_s, w_b, w_m, w_v) p = Softplus(n) t = Tanh(p) y = Mul(n, t)",
        [dict(C=512, H=13), dict(C=64, H=304)]),
    # Image models that take bytes
    "image_to_planes": (
        "uint8[1,H,H,3] x, float[3,1,1] w_mean, float[3,1,1] w_std", "float[1,3,H,H] y",
        "t = Transpose<perm=[0,3,1,2]>(x) f = Cast<to=1>(t) c = Sub(f, w_mean) y = Div(c, w_std)",
        [dict(H=299), dict(H=1280)]),
    # Point clouds
    "unit_vectors": (
        "float[N,3] x", "float[N,3] y",
        "l = ReduceL2<axes=[1]>(x) d = Add(l, eps) y = Div(x, d)",
        [dict(N=20000), dict(N=2000000)]),
    # wav2vec 2.0
    "waveform_norm": (
        "float[1,T] s, float[1] w_g, float[1] w_beta", "float[1,T] y", LAYER_NORM,
        [dict(T=160000), dict(T=4800001)]),
    # Decoding one token
    "lstm_cell": (
        "float[B,2048] x, float[B,512] c", "float[B,512] y, float[B,512] d",
        """i, f, g, o = Split<axis=1>(x) si = Sigmoid(i) sf = Sigmoid(f) tg = Tanh(g) so = Sigmoid(o) p = Mul(sf, c)
        q = Mul(si, tg) d = Add(p, q) t = Tanh(d) y = Mul(so, t)""",
        [dict(B=1), dict(B=1024)]),
    # Half-precision exports
    "half_rms_norm": (
        "float16[1,S,H] x, float16[1,S,H] r, float[H] w_g", "float16[1,S,H] y, float16[1,S,H] s",
        """s = Add(x, r) f = Cast<to=1>(s) sq = Pow(f, two) var = ReduceMean<axes=[-1]>(sq) ve = Add(var, eps)
        sd = Sqrt(ve) n = Div(f, sd) g = Mul(n, w_g) y = Cast<to=10>(g)""",
        [dict(S=1, H=4096), dict(S=2048, H=4096)]),
}
# fmt: on
