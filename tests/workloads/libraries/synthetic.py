"""Data and small models for the jobs. Import this first: it switches the libraries' network use off."""

import os
import random
import sys

os.environ.update(
    HF_HUB_OFFLINE="1",
    HF_DATASETS_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HOME=os.path.abspath("huggingface"),
    DO_NOT_TRACK="1",
)

LEAK = "--leak" in sys.argv
WORDS = [f"w{index}" for index in range(2000)]
SPECIAL_TOKENS = {"pad_token": "[PAD]", "unk_token": "[UNK]", "eos_token": "[EOS]"}


def device():
    import torch

    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def reviews(count, seed=0):
    """Yield labelled texts whose lengths have a long tail, as real ones do."""
    rng = random.Random(seed)
    for _ in range(count):
        label = rng.randrange(2)
        length = 3 + int(rng.lognormvariate(3, 0.6))
        yield {"text": " ".join(rng.choices(WORDS[label * 500 :], k=length)), "label": label}


def tokenizer(**options):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    vocabulary = {word: index for index, word in enumerate([*SPECIAL_TOKENS.values(), *WORDS])}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=128,
        model_input_names=["input_ids", "attention_mask"],
        **SPECIAL_TOKENS,
        **options,
    )


def encoded_reviews(tokenizer, count, seed=0):
    return [
        {**tokenizer(row["text"], truncation=True), "label": row["label"]} for row in reviews(count, seed)
    ]


def bert(tokenizer):
    from transformers import BertConfig, BertForSequenceClassification

    config = BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=256,
    )
    return BertForSequenceClassification(config)


def llama(tokenizer):
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=176,
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
        bos_token_id=None,
    )
    return LlamaForCausalLM(config)


def images(count, size=32):
    """Pillow images in ten classes, made on demand and augmented."""
    import torch
    from torchvision.datasets import FakeData
    from torchvision.transforms import v2

    transform = v2.Compose([v2.RandomHorizontalFlip(), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    return FakeData(count, (3, size, size), 10, transform)


def convnet():
    from torch import nn

    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(4)),
        *(nn.Flatten(), nn.Linear(512, 10)),
    )
