#!/usr/bin/env python3
"""`precision.py [DECODER.onnx TOKENIZER]` measures each --precision on real weights, beside quantize_dynamic.

It embeds sentences of Python's manual with Xenova/all-MiniLM-L6-v2. Given a decoder whose inputs are input_ids,
attention_mask and empty caches, and its Hugging Face name, it also compares next tokens. It needs huggingface_hub and
tokenizers 1.x.
"""

import re
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime as ort
from engines import fuse, session
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from tokenizers import Tokenizer

EMBEDDER = "Xenova/all-MiniLM-L6-v2"


def sentences() -> list[str]:
    found = re.findall(r"[A-Z][a-z][A-Za-z ,\-]{60,200}\.", " ".join(" ".join(topics.values()).split()))
    return sorted(set(found))[:300]


def run(runner: ort.InferenceSession, ids: list[int]) -> np.ndarray:
    tokens = np.array([ids])
    known = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}

    def empty_cache(shape: list[int | str]) -> np.ndarray:
        sizes = [size if isinstance(size, int) else 1 for size in shape]
        return np.zeros([*sizes[:-2], 0, sizes[-1]], np.float32)

    feeds = {value.name: known.get(value.name) for value in runner.get_inputs()}
    feeds |= {value.name: empty_cache(value.shape) for value in runner.get_inputs() if value.name not in known}
    return runner.run(None, feeds)[0][0]


def each_way(model: Path, name: str, count: int) -> dict[str, list[np.ndarray]]:
    """The first output for each sentence, from the original and then from each narrowed form."""
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.padding = None
    compiled = tokenizer.compile()
    texts = [list(compiled.encode(text).ids) for text in sentences()[:count]]
    with tempfile.TemporaryDirectory() as folder:
        paths = {"float32": model}
        for precision in ("fp16", "bf16", "int8"):
            paths[precision] = fuse(model, Path(folder) / f"{precision}.onnx", "--precision", precision)
        # Unsigned weights, with which ONNX Runtime's products saturate on no processor.
        paths["quantize_dynamic"] = Path(folder) / "dynamic.onnx"
        quantize_dynamic(model, paths["quantize_dynamic"], per_channel=True, weight_type=QuantType.QUInt8)
        runners = ((way, session(path, 2, True)) for way, path in paths.items())
        return {way: [run(runner, ids) for ids in texts] for way, runner in runners}


def unit_embeddings(outputs: list[np.ndarray]) -> np.ndarray:
    means = np.array([output.mean(0, dtype=np.float64) for output in outputs])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def relative_error(exact: list[np.ndarray], outputs: list[np.ndarray]) -> float:
    return float(
        np.linalg.norm(np.concatenate(outputs) - np.concatenate(exact)) / np.linalg.norm(np.concatenate(exact))
    )


def main() -> None:
    ways = each_way(Path(hf_hub_download(EMBEDDER, "onnx/model.onnx")), EMBEDDER, 300)
    exact = ways.pop("float32")
    print("| | relative error | mean cosine | lowest | same nearest neighbour |\n|---|--:|--:|--:|--:|")
    for way, outputs in ways.items():
        both = unit_embeddings(exact), unit_embeddings(outputs)
        cosines = (both[0] * both[1]).sum(1)
        nearest = [(vectors @ vectors.T - 2 * np.eye(len(vectors))).argmax(1) for vectors in both]
        error = relative_error(exact, outputs)
        same = (nearest[0] == nearest[1]).mean()
        print(f"| {way} | {error:.4f} | {cosines.mean():.6f} | {cosines.min():.6f} | {same:.1%} |")
    if len(sys.argv) == 3:
        tokens = {
            way: np.concatenate(logits).argmax(1)
            for way, logits in each_way(Path(sys.argv[1]), sys.argv[2], 60).items()
        }
        for way, chosen in tokens.items():
            print(
                f"{way}: the same next token at {(chosen == tokens['float32']).mean():.1%} of {len(chosen)} positions"
            )


if __name__ == "__main__":
    main()
