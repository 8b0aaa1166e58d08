#!/usr/bin/env python3
"""`other_models.py DIR [NAME...]` exports other architectures as models.py does."""

import sys
from pathlib import Path

import torch
import torchvision
import transformers as hf
from models import EAGER, TEXT_AXES, causal_tokens, export, image, tokens


def pixels(size: int) -> dict[str, torch.Tensor]:
    return dict(pixel_values=torch.randn(1, 3, size, size))


# fmt: off
MODELS = {
    "swin_t": lambda: (torchvision.models.swin_t(), image(), 17, None),
    "convnext_t": lambda: (torchvision.models.convnext_tiny(), image(), 17, None),
    "mobilenet_v3": lambda: (torchvision.models.mobilenet_v3_large(), image(), 17, None),
    "densenet121": lambda: (torchvision.models.densenet121(), image(), 17, None),
    "shufflenet_v2": lambda: (torchvision.models.shufflenet_v2_x1_0(), image(), 17, None),
    "segformer_b0": lambda: (hf.SegformerModel(hf.SegformerConfig()), pixels(512), 17, None),
    "mobilevit": lambda: (hf.MobileViTModel(hf.MobileViTConfig()), pixels(256), 17, None),
    "bert_tiny": lambda: (hf.BertModel(hf.BertConfig(2000, 128, 2, 2, 512)), tokens(16, 128), 17, TEXT_AXES),
    "t5_encoder": lambda: (hf.T5EncoderModel(hf.T5Config(2000)), tokens(2, 150), 17, TEXT_AXES),
    "deberta_v2": lambda: (
        hf.DebertaV2Model(hf.DebertaV2Config(2000, 384, 4, 6, 1536, relative_attention=True, position_buckets=256,
                                             pos_att_type=["p2c", "c2p"])), tokens(2, 128), 17, None),
    "whisper_encoder": lambda: (
        hf.WhisperModel(hf.WhisperConfig(**EAGER)).encoder, dict(input_features=torch.randn(1, 80, 3000)), 17, None),
    "wav2vec2": lambda: (
        hf.Wav2Vec2Model(hf.Wav2Vec2Config(num_hidden_layers=3)), dict(input_values=torch.randn(1, 48000)), 17, None),
    "llama_2048": lambda: (
        hf.LlamaModel(hf.LlamaConfig(2000, 576, 1536, 2, 9, 3, use_cache=False, **EAGER)),
        causal_tokens(2048), 17, None),
}
# fmt: on

if __name__ == "__main__":
    export({name: MODELS[name] for name in sys.argv[2:] or MODELS}, Path(sys.argv[1]))
