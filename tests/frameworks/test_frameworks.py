"""The recipes of docs/frameworks.md, on pretrained models. scripts/test-frameworks runs them.

Each compares a framework's answers from the original folder and from the fused one, which refuses to load without
the library.
"""

import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx_fuse
import pytest
from huggingface_hub import snapshot_download

EXPORTS = Path(os.environ["ONNX_FUSE_EXPORTS"])
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["A lighthouse stands on the rock.", "Rain.", "The ferry to the island leaves twice a day in winter."]

# At the top, so that fastembed's worker processes see it too.
onnx_fuse.enable()


def exported(name, *command, env=None):
    """The folder that `python -m COMMAND FOLDER` writes. It is kept between runs."""
    folder = EXPORTS / name
    if not folder.exists():
        subprocess.run([sys.executable, "-m", *command, folder.with_suffix(".part")], check=True, env=env)
        folder.with_suffix(".part").rename(folder)
    return folder


def optimum_export(name, model, task):
    return exported(name, "optimum.commands.optimum_cli", "export", "onnx", "-m", model, "--task", task)


@pytest.fixture
def both(tmp_path):
    def run(folder, load, answer, sessions=1):
        fused = tmp_path / "fused"
        onnx_fuse.fuse(folder, fused, require_library=True, check=True)
        gc.collect()
        original = load(str(folder))
        assert onnx_fuse.status().sessions == []
        model = load(str(fused))
        assert len(onnx_fuse.status().sessions) == sessions
        return answer(original), answer(model)

    return run


def test_sentence_transformers(both):
    from sentence_transformers import SentenceTransformer

    folder = EXPORTS / "minilm"
    if not folder.exists():
        SentenceTransformer(MINILM, backend="onnx", model_kwargs={"export": True}).save_pretrained(str(folder))
    expected, actual = both(
        folder, lambda path: SentenceTransformer(path, backend="onnx"), lambda model: model.encode(SENTENCES)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_fastembed_on_a_snapshot(both):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384, "onnx/model.onnx")
    folder = snapshot_download(name, allow_patterns=["*.json", "onnx/model.onnx"])
    expected, actual = both(
        folder, lambda path: TextEmbedding(name, specific_model_path=path), lambda model: list(model.embed(SENTENCES))
    )
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def greedy_texts(folder, prompts):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batches = [tokenizer(batch, return_tensors="pt", padding=True) for batch in (prompts[:1], prompts)]
    # Without the last, a small model says one word over and over.
    search = {"do_sample": False, "min_new_tokens": 48, "max_new_tokens": 48, "no_repeat_ngram_size": 2}
    return lambda model: [tokenizer.batch_decode(model.generate(**batch, **search)) for batch in batches]


def test_optimum_decoder(both):
    from optimum.onnxruntime import ORTModelForCausalLM

    folder = optimum_export("gpt", "distilbert/distilgpt2", "text-generation-with-past")
    expected, actual = both(folder, ORTModelForCausalLM.from_pretrained, greedy_texts(folder, SENTENCES))
    assert actual == expected


def test_optimum_encoder_and_merged_decoder(both):
    from optimum.onnxruntime import ORTModelForSeq2SeqLM

    def load(path):
        model = ORTModelForSeq2SeqLM.from_pretrained(path)
        model.decoder.embed_size_per_head = model.config.d_kv  # Optimum miscomputes it for this model.
        return model

    folder = optimum_export("t5", "google/flan-t5-small", "text2text-generation-with-past")
    prompts = [f"Translate to German: {sentence}" for sentence in SENTENCES]
    expected, actual = both(folder, load, greedy_texts(folder, prompts), sessions=2)
    assert actual == expected


@pytest.fixture
def smollm():
    source = ["-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-c", EXPORTS / "cache", "--extra_options", "hf_token=false"]
    env = os.environ | {"PYTHONPATH": str(EXPORTS / "builder-packages")}
    return exported("smollm", "onnxruntime_genai.models.builder", *source, "-p", "fp32", "-e", "cpu", "-o", env=env)


def test_genai(both, smollm):
    import onnxruntime_genai as genai

    def generate(model):
        tokenizer, parameters = genai.Tokenizer(model), genai.GeneratorParams(model)
        parameters.set_search_options(do_sample=False, min_length=128, max_length=128)
        generator = genai.Generator(model, parameters)
        generator.append_tokens(tokenizer.encode(SENTENCES[2]))
        while not generator.is_done():
            generator.generate_next_token()
        return tokenizer.decode(generator.get_sequence(0))

    expected, actual = both(smollm, genai.Model, generate)
    assert actual == expected and len(actual) > 300


def test_genai_keeps_a_configuration_of_the_callers(smollm, tmp_path):
    import onnxruntime_genai as genai

    onnx_fuse.fuse(smollm, tmp_path / "fused", precision="int4", require_library=True)
    config = genai.Config(str(tmp_path / "fused"))
    config.overlay(json.dumps({"search": {"max_length": 77}}))
    model = genai.Model(config)
    assert genai.GeneratorParams(model).get_search_options()["max_length"] == 77
    assert onnx_fuse.status().sessions


def test_piper(both):
    from piper import PiperVoice, SynthesisConfig

    voice = "en/en_US/ljspeech/medium"
    folder = Path(snapshot_download("rhasspy/piper-voices", allow_patterns=[f"{voice}/*.onnx*"]), voice)
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    expected, actual = both(
        folder,
        lambda path: PiperVoice.load(f"{path}/en_US-ljspeech-medium.onnx"),
        lambda model: next(iter(model.synthesize(SENTENCES[2], without_noise))).audio_float_array,
    )
    assert len(actual) > 22050
    np.testing.assert_allclose(actual, expected, atol=1e-3)
