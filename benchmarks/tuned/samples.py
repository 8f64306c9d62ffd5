"""Inputs that need no download: passages of Python's manual, scikit-learn's two photographs, and synthetic vowels."""

from collections.abc import Iterator
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import torch
from transformers import AutoFeatureExtractor, AutoTokenizer

MEAN, SPREAD = torch.tensor([0.485, 0.456, 0.406])[:, None, None], torch.tensor([0.229, 0.224, 0.225])[:, None, None]
RATE_HZ = 16_000


def passages(model: str, count: int, tokens: int) -> Iterator[dict[str, Any]]:
    """The opening of each of the longest topics. They fill the input, so nothing is masked."""
    tokenizer: Any = AutoTokenizer.from_pretrained(model)
    for text in sorted(topics.values(), key=len, reverse=True)[:count]:
        found = tokenizer(" ".join(text.split()), truncation=True, max_length=tokens, return_tensors="np")
        yield {name: found[name] for name in ("input_ids", "attention_mask")}


def minilm() -> Iterator[dict[str, Any]]:
    yield from passages("sentence-transformers/all-MiniLM-L6-v2", 40, 128)


def distilbert() -> Iterator[dict[str, Any]]:
    yield from passages("distilbert/distilbert-base-uncased", 16, 128)


def distilgpt2() -> Iterator[dict[str, Any]]:
    yield from passages("distilbert/distilgpt2", 12, 48)


def crops(seed: int, each: int) -> Iterator[torch.Tensor]:
    from sklearn.datasets import load_sample_images

    rng = np.random.default_rng(seed)
    for photo in load_sample_images().images:
        for _ in range(each):
            side = int(min(photo.shape[:2]) * rng.uniform(0.5, 1))
            top, left = (rng.integers(size - side + 1) for size in photo.shape[:2])
            crop = torch.tensor(photo[top : top + side, left : left + side]).permute(2, 0, 1)[None] / 255
            yield (torch.nn.functional.interpolate(crop, 224, mode="bilinear", antialias=True) - MEAN) / SPREAD


def photos() -> Iterator[torch.Tensor]:
    yield from crops(0, 15)


def other_photos() -> Iterator[torch.Tensor]:
    yield from crops(1, 4)


def vowels() -> Iterator[Any]:
    """Not speech: five seconds of a buzz through two resonances, which change five times a second."""
    extract: Any = AutoFeatureExtractor.from_pretrained("openai/whisper-tiny")
    rng, times = np.random.default_rng(0), np.arange(RATE_HZ // 5) / RATE_HZ

    def vowel() -> Any:
        harmonics = rng.uniform(90, 240) * np.arange(1, 30)[:, None]
        formants = rng.uniform(300, 850), rng.uniform(900, 2400)
        strengths = sum(1 / (1 + ((harmonics - each) / 100) ** 2) for each in formants)
        return np.hanning(len(times)) * (strengths * np.sin(2 * np.pi * harmonics * times)).sum(axis=0)

    for _ in range(10):
        sound = np.concatenate([vowel() for _ in range(25)]) / 10 + rng.normal(0, 0.002, 5 * RATE_HZ)
        yield extract(sound, sampling_rate=RATE_HZ, return_tensors="np")["input_features"]
