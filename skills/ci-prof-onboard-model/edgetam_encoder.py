"""EdgeTAM's image encoder for ci_prof. This file belongs in the root of a clone of EdgeTAM."""

from pathlib import Path
from typing import Any

import torch
from hydra.utils import instantiate
from omegaconf import OmegaConf

ROOT = Path(__file__).parent
PREFIX = "image_encoder."


class Features(torch.nn.Module):
    """The encoder returns a dict. Its positional encodings are the same for every image, and are left out."""

    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, image: torch.Tensor) -> Any:
        return tuple(self.encoder(image)["backbone_fpn"])


def build(size: int = 1024) -> tuple[torch.nn.Module, tuple[torch.Tensor]]:
    encoder = instantiate(OmegaConf.load(ROOT / "sam2/configs/edgetam.yaml").model.image_encoder)
    weights = torch.load(ROOT / "checkpoints/edgetam.pt", map_location="cpu", weights_only=True)["model"]
    own = {name.removeprefix(PREFIX): value for name, value in weights.items() if name.startswith(PREFIX)}
    encoder.load_state_dict(own, strict=True)
    return Features(encoder), (torch.randn(1, 3, size, size),)
