"""A pretrained model from Hugging Face's hub or a folder, with made-up inputs of its usual shape."""

from typing import Any

import torch
from torch import nn

from .problems import ExportProblem, explain


class _FirstOutput(nn.Module):
    """Logits or hidden states, from plain tensors. `model` starts each module's path in the report."""

    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def build(
    name: str, /, revision: str | None = None, batch: int = 1, tokens: int = 128, size: int | None = None
) -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
    """Of an encoder and a decoder, the encoder. No code from the model's own repository is run."""
    try:
        import transformers
    except ModuleNotFoundError:
        raise ExportProblem(
            "failed", f"{name} needs the package transformers. Install ci_prof's `export` extra."
        ) from None
    transformers.logging.disable_progress_bar()
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(name, **options)
        kind: Any = getattr(transformers, (config.architectures or ["AutoModel"])[0], transformers.AutoModel)
        # torch's fused attention is exported with a guard against empty rows, which runs outside the delegate.
        model = kind.from_pretrained(name, dtype=torch.float32, attn_implementation="eager", **options)
    except (OSError, ValueError) as error:
        message = (
            f"Could not load {name} from Hugging Face. Check its name, the network and, if it is private, HF_TOKEN."
        )
        raise ExportProblem("failed", message, explain(error)) from None
    model.config.use_cache = False
    inputs = _inputs(model.main_input_name, config, batch, tokens, size)
    return _FirstOutput(model.get_encoder() if config.is_encoder_decoder else model, list(inputs)), tuple(
        inputs.values()
    )


def _inputs(main: str, config: Any, batch: int, tokens: int, size: int | None) -> dict[str, torch.Tensor]:
    if main == "input_ids":
        ids = torch.randint(0, config.vocab_size, (batch, tokens))
        return {main: ids, "attention_mask": torch.ones_like(ids)}
    if main == "pixel_values":
        side = size or getattr(config, "image_size", 224)
        return {main: torch.randn(batch, getattr(config, "num_channels", 3), side, side)}
    if main == "input_features" and hasattr(config, "num_mel_bins"):
        # The encoder halves the frames, and takes only its full length.
        return {main: torch.randn(batch, config.num_mel_bins, 2 * config.max_source_positions)}
    raise ExportProblem(
        "misuse", f"ci_prof cannot make up a model's {main}. Load it in a `source` function of your own."
    )
