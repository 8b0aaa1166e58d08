#!/usr/bin/env python3
"""`precision.py [DECODER.onnx TOKENIZER]` measures --precision bf16 on real weights. The text is Python's own manual.

It embeds sentences with Xenova/all-MiniLM-L6-v2. Given a decoder whose inputs are input_ids, attention_mask and empty
caches, and its Hugging Face name, it also compares next tokens. It needs huggingface_hub and tokenizers 1.x.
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


def both_ways(model: Path, name: str, count: int) -> list[list[np.ndarray]]:
    """The first output for each sentence: from the original, and in bfloat16."""
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.padding = None
    compiled = tokenizer.compile()
    texts = [list(compiled.encode(text).ids) for text in sentences()[:count]]
    with tempfile.TemporaryDirectory() as folder:
        fused = fuse(model, Path(folder) / "fused.onnx", "--precision", "bf16")
        return [[run(runner, ids) for ids in texts] for runner in (session(model, 2, False), session(fused, 2, True))]


def unit_embeddings(outputs: list[np.ndarray]) -> np.ndarray:
    means = np.array([output.mean(0, dtype=np.float64) for output in outputs])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def main() -> None:
    exact, rounded = map(unit_embeddings, both_ways(Path(hf_hub_download(EMBEDDER, "onnx/model.onnx")), EMBEDDER, 300))
    cosines = (exact * rounded).sum(1)
    nearest = [(vectors @ vectors.T - 2 * np.eye(len(vectors))).argmax(1) for vectors in (exact, rounded)]
    print(f"{len(cosines)} sentences: mean cosine {cosines.mean():.6f}, lowest {cosines.min():.6f}")
    print(f"same nearest neighbour: {(nearest[0] == nearest[1]).mean():.1%}")
    if len(sys.argv) == 3:
        tokens = [np.concatenate(logits).argmax(1) for logits in both_ways(Path(sys.argv[1]), sys.argv[2], 60)]
        print(f"{len(tokens[0])} positions: same next token {(tokens[0] == tokens[1]).mean():.1%}")


if __name__ == "__main__":
    main()
