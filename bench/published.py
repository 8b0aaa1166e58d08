#!/usr/bin/env python3
"""`published.py DIR [NAME...]` exports published models with their weights, and real inputs for each.

It writes NAME.onnx, all cases as NAME/0.npz and so on, and the first again as NAME.npz. The text is Python's manual,
the photographs are scikit-image's, and the speech is that text as espeak-ng reads it. It needs what models.py does,
and timm, scikit-image and espeak-ng.
"""

import io
import subprocess
import sys
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.signal
import skimage.data
import timm
import torch
import transformers as hf
from models import EAGER, ByName
from texts import sentences

Case = dict[str, torch.Tensor]
Published = tuple[torch.nn.Module, list[Case]]


def photographs(side: int, crops: int) -> list[torch.Tensor]:
    """Normalized as for ImageNet."""
    wholes = [getattr(skimage.data, name)() for name in ("astronaut", "chelsea", "coffee", "rocket", "camera", "coins")]
    random = np.random.default_rng(0)
    images = []
    for whole in wholes * crops:
        size = int(min(whole.shape[:2]) * random.uniform(0.6, 1))
        top, left = (random.integers(extent - size + 1) for extent in whole.shape[:2])
        crop = torch.tensor(np.atleast_3d(whole)[top : top + size, left : left + size] / 255, dtype=torch.float32)
        image = torch.nn.functional.interpolate(crop.permute(2, 0, 1)[None], side, mode="bilinear", antialias=True)
        mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        images.append((image - mean) / deviation)
    return images


def spoken(text: str, rate: int) -> np.ndarray:
    recording = subprocess.run(["espeak-ng", "--stdout", text], check=True, stdout=subprocess.PIPE).stdout
    with wave.open(io.BytesIO(recording)) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 32768
        return scipy.signal.resample_poly(samples, rate, sound.getframerate())


def on_text(kind: type, name: str, count: int, **settings: bool) -> Published:
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    cases = [dict(tokenizer(text, return_tensors="pt")) for text in sentences(count)]
    return kind.from_pretrained(name, dtype=torch.float32, **EAGER, **settings), cases  # type: ignore[attr-defined]


def causal_mask(tokens: torch.Tensor) -> torch.Tensor:
    """The exporter cannot trace the one that a decoder makes for itself."""
    return torch.full((1, 1, tokens.shape[1], tokens.shape[1]), torch.finfo(torch.float32).min).triu(1)


def smollm2() -> Published:
    model, cases = on_text(hf.AutoModelForCausalLM, "HuggingFaceTB/SmolLM2-135M-Instruct", 40, use_cache=False)
    return model, [case | {"attention_mask": causal_mask(case["input_ids"])} for case in cases]


def reranker() -> Published:
    """Each query is the start of a sentence, and its passages are that sentence's neighbours."""
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    tokenizer, texts = hf.AutoTokenizer.from_pretrained(name), sentences(300)
    pairs = [([texts[i][:40]] * 5, texts[i + 1 : i + 6]) for i in range(0, 294, 3)]
    cases = [dict(tokenizer(*pair, padding=True, return_tensors="pt")) for pair in pairs]
    return hf.AutoModelForSequenceClassification.from_pretrained(name, **EAGER), cases


def whisper() -> Published:
    """The decoder is given the true text, and predicts each next token."""
    name = "openai/whisper-tiny"
    processor = hf.AutoProcessor.from_pretrained(name, language="en", task="transcribe")
    cases = []
    for text in sentences(10):
        features = processor(spoken(text, 16000), sampling_rate=16000, return_tensors="pt").input_features
        tokens = processor.tokenizer(" " + text, return_tensors="pt").input_ids
        cases.append(
            {"input_features": features, "decoder_input_ids": tokens, "decoder_attention_mask": causal_mask(tokens)}
        )
    return hf.WhisperForConditionalGeneration.from_pretrained(name, use_cache=False, **EAGER), cases


def on_images(model: torch.nn.Module, side: int, crops: int) -> Published:
    return model, [{"pixel_values": image} for image in photographs(side, crops)]


PUBLISHED: dict[str, Callable[[], Published]] = {
    "embedder": lambda: on_text(hf.AutoModel, "sentence-transformers/all-MiniLM-L6-v2", 300),
    "reranker": reranker,
    "classifier": lambda: on_text(
        hf.AutoModelForSequenceClassification, "distilbert/distilbert-base-uncased-finetuned-sst-2-english", 200
    ),
    "smollm2": smollm2,
    "whisper": whisper,
    "vit": lambda: on_images(
        hf.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224", **EAGER), 224, 3
    ),
    "resnet": lambda: on_images(timm.create_model("resnet50.a1_in1k", pretrained=True), 224, 8),
    "detr": lambda: on_images(
        hf.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50", use_pretrained_backbone=False, **EAGER),
        480,
        1,
    ),
}


def write(name: str, folder: Path) -> None:
    model, cases = PUBLISHED[name]()
    names = list(cases[0])
    axes = {key: {0: "batch", 1: "sequence"} for key, value in cases[0].items() if not value.is_floating_point()}
    axes |= {key: {2: "sequence", 3: "sequence"} for key in names if "mask" in key and key not in axes}
    if isinstance(model, hf.PreTrainedModel):
        model = ByName(model, names)
    (folder / name).mkdir(parents=True, exist_ok=True)
    path, example = folder / f"{name}.onnx", tuple(cases[0].values())
    torch.onnx.export(model.eval(), example, path, input_names=names, opset_version=17, dynamic_axes=axes, dynamo=False)
    for target, case in [(path, cases[0]), *((folder / name / str(i), case) for i, case in enumerate(cases))]:
        np.savez(target.with_suffix(".npz"), **{key: value.numpy() for key, value in case.items()})


if __name__ == "__main__":
    for wanted in sys.argv[2:] or PUBLISHED:
        write(wanted, Path(sys.argv[1]))
