"""Seeded random shapes for every kind of kernel, in the form of regions.py, to find what was never tuned."""

import math
import random
from collections.abc import Callable
from pathlib import Path

import onnx
import regions
import single_ops

Form = tuple[str, str, str, dict[str, int]]


class Sweep:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def size(self, low: int, high: int) -> int:
        """Even in its logarithm. Half of the sizes are round, as most of a model's are."""
        size = int(math.exp(self.random.uniform(math.log(low), math.log(high + 1))))
        return size // 16 * 16 if size > 16 and self.random.random() < 0.5 else size

    def sizes(self, names: list[str], most_elements: int) -> dict[str, int]:
        """Sizes whose product is random too."""
        shares = [self.random.expovariate(1) for _ in names]
        total = self.size(2000, most_elements)
        ideals = [max(int(total ** (share / sum(shares))), 1) for share in shares]
        return {name: self.size(ideal, ideal) for name, ideal in zip(names, ideals, strict=True)}

    def rows(self) -> Form:
        table = regions.REGIONS | single_ops.REGIONS
        on_matrices = [row for row in table.values() if row[3][0].keys() == {"S", "H"}]
        inputs, outputs, body, _ = self.random.choice(on_matrices)
        return inputs, outputs, body, self.sizes(["S", "H"], 3_000_000)

    def reduction(self) -> Form:
        axes = self.random.choice([[0], [1], [2], [0, 1], [1, 2], [0, 2]])
        reduce = f"r = {self.random.choice(['ReduceMax', 'ReduceMean'])}<axes={axes}>(a)"
        softmax = f"r = Softmax<axis={axes[-1]}>(a)"
        last = self.random.choice(["Neg(r)", "Sub(x, r)"])
        body = f"a = Abs(x) {self.random.choice([reduce, reduce, softmax])} y = {last}"
        return "float[A,B,C] x", "float[?,?,?] y", body, self.sizes(["A", "B", "C"], 4_000_000)

    def transpose(self) -> Form:
        body = f"a = Mul(x, half) t = Transpose<perm={self.random.sample(range(4), 4)}>(a) y = Relu(t)"
        return "float[A,B,C,D] x", "float[?,?,?,?] y", body, self.sizes(["A", "B", "C", "D"], 4_000_000)

    def product(self) -> Form:
        last = self.random.choice(["Relu(b)", "Sigmoid(b)", "Softmax(b)"])
        dims = dict(M=self.size(1, 2000), K=self.size(4, 2048), N=self.size(4, 2048))
        inputs = "float[M,K] x, float[K,N] w_w, float[N] w_b"
        return inputs, "float[M,N] y", f"p = MatMul(x, w_w) b = Add(p, w_b) y = {last}", dims

    def quantized_product(self) -> Form:
        inputs, outputs, _, dims = self.product()
        body = """q, s, z = DynamicQuantizeLinear(x) unit = Constant<value=float{0.03}>()
            zero = Constant<value=int8{0}>() centred = Sub(w_w, one) w = QuantizeLinear(centred, unit, zero)
            p = MatMulInteger(q, w, z, zero) f = Cast<to=1>(p) k = Mul(s, unit) m = Mul(f, k) y = Add(m, w_b)"""
        return inputs, outputs, body, dims

    def attention(self) -> Form:
        heads, queries = self.size(1, 32), self.size(1, 600)
        dims = dict(H=heads, Q=queries, K=self.size(2, min(4_000_000 // heads // queries, 8000)), D=self.size(8, 128))
        body = """t = Transpose<perm=[0,2,1]>(k) p = MatMul(q, t) s = Mul(p, eighth) m = Add(s, mask)
            a = Softmax<axis=-1>(m) y = MatMul(a, v)"""
        return "float[H,Q,D] q, float[H,K,D] k, float[H,K,D] v, float[K] mask", "float[H,Q,D] y", body, dims

    def conv(self) -> Form:
        """Three layers, since one alone would time its changes of layout."""
        rank, width, stride = (self.random.choice(values) for values in ([1, 2, 2], [1, 3, 3, 5, 7], [1, 1, 2]))
        wide = self.size(8, 384)
        group = self.random.choice([size for size in (1, 1, 4, 16, wide, wide, wide) if wide % size == 0])
        side = self.size(
            4, max(int((3e8 / wide / (group * width**rank + 64)) ** (1 / rank)) // (9 if rank == 1 else 1), 4)
        )
        op = self.random.choice(["Conv"] * 4 + ["ConvTranspose"])
        window = f"group={wide // group}, strides={[stride] * rank}, pads={[width // 2] * 2 * rank}"
        activation = self.random.choice(["Relu", "HardSwish", "Sigmoid"])
        body = f"""a = Conv(x, w_a, w_b) b = {activation}(a) c = {op}<{window}>(b, w_c, w_b)
            d = {activation}(c) y = Conv(d, w_e)"""
        image, ones, taps = (",".join([str(size)] * rank) for size in (side, 1, width))
        inputs = f"""float[N,C,{image}] x, float[W,C,{ones}] w_a, float[W] w_b, float[W,{group},{taps}] w_c,
            float[C,W,{ones}] w_e"""
        dims = dict(N=self.random.choice([1, 1, 1, 3]), C=self.size(3, 128), W=wide)
        return inputs, f"float[{','.join('?' * (rank + 2))}] y", body, dims

    def recurrence(self) -> Form:
        op, gates = self.random.choice([("GRU", 3), ("LSTM", 4)])
        units = self.size(8, 512)
        dims = dict(T=self.size(1, 100), B=self.size(1, 16), I=self.size(8, 256), U=units, G=gates * units)
        body = f"w = Sub(w_w, one) c = Sub(w_r, one) r = Mul(c, eighth) y = {op}<hidden_size={units}>(x, w, r)"
        return "float[T,B,I] x, float[1,G,I] w_w, float[1,G,U] w_r", "float[T,1,B,U] y", body, dims


def write(seed: int, count: int, folder: Path) -> list[Path]:
    sweep = Sweep(seed)
    kinds: list[Callable[[], Form]] = [sweep.rows, sweep.reduction, sweep.transpose, sweep.product, sweep.conv]
    kinds += [sweep.rows, sweep.quantized_product, sweep.attention, sweep.recurrence, sweep.conv]
    paths = []
    for i in range(count):
        kind = kinds[i % len(kinds)]
        form = kind()
        paths.append(folder / f"{i}.{kind.__name__}.{'.'.join(f'{k}{v}' for k, v in form[3].items())}.onnx")
        onnx.save(regions.build(*form), paths[-1])
    return paths
