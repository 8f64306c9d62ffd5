"""A pretrained model from Hugging Face's hub or a folder, with made-up inputs of its usual shape."""

from typing import Any

import torch
from torch import nn

from .kv_cache import KvCache, causal_mask
from .problems import ExportProblem, explain


class _FirstOutput(nn.Module):
    """Logits or hidden states, from plain tensors. `model` starts each module's path in the report."""

    def __init__(self, model: nn.Module, names: list[str], notes: list[str]) -> None:
        super().__init__()
        self.model, self.ci_prof_names, self.ci_prof_notes = model, names, notes

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.ci_prof_names, inputs, strict=True)))[0]


class _Cached(nn.Module):
    """A causal language model, with our own cache in the place of one that grows."""

    def __init__(self, model: Any, context: int) -> None:
        super().__init__()
        config, self.model, self.context = model.config, model, context
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        self.caches = nn.ModuleList(KvCache(heads, context, width) for _ in range(config.num_hidden_layers))

    def forward(self, tokens: torch.Tensor, places: torch.Tensor) -> Any:
        from transformers import DynamicCache

        cache: Any = DynamicCache()
        cache.update = lambda keys, values, layer, *_, **__: self.caches[layer](places, keys, values)
        mask = causal_mask(places, self.context, self.model.dtype)
        given = {"position_ids": places[None], "attention_mask": mask, "past_key_values": cache}
        return self.model(tokens, **given, use_cache=True, logits_to_keep=1).logits[:, 0]


def build(
    name: str,
    /,
    revision: str | None = None,
    batch: int = 1,
    tokens: int = 128,
    size: int | None = None,
    attention: str = "eager",
) -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
    """Of an encoder and a decoder, the encoder. No code from the model's own repository is run."""
    model = _load(name, revision, attention)
    config = model.config
    model.config.use_cache = False
    is_picture = model.main_input_name == "pixel_values"
    sides = (size, size) if size or not is_picture else _picture_size(name, revision, config)
    inputs = _inputs(model.main_input_name, config, batch, tokens, sides)
    note = f"Only the encoder of {name} is measured. To measure its decoder, load it in a `source` function."
    measured, notes = (model.get_encoder(), [note]) if config.is_encoder_decoder else (model, [])
    return _FirstOutput(measured, list(inputs), notes), tuple(inputs.values())


def build_llm(
    name: str, context: int, /, revision: str | None = None, attention: str = "eager"
) -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
    model = _load(name, revision, attention)
    if not model.can_generate() or model.config.is_encoder_decoder:
        raise ExportProblem("misuse", f"{name} is no decoder-only language model. Remove `llm`.")
    return _Cached(model, context), (torch.zeros(1, 2, dtype=torch.int64), torch.arange(2))


def _load(name: str, revision: str | None, attention: str) -> Any:
    if attention not in ("eager", "default"):
        raise ExportProblem("misuse", f"The `attention` of {name} is '{attention}'. Write eager or default.")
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
        # The default is mostly torch's fused attention, whose guard against empty rows runs outside the delegate.
        chosen = None if attention == "default" else attention
        model = kind.from_pretrained(name, dtype=torch.float32, attn_implementation=chosen, **options)
    except (OSError, ValueError) as error:
        message = (
            f"Could not load {name} from Hugging Face. Check its name, the network and, if it is private, HF_TOKEN."
        )
        raise ExportProblem("failed", message, explain(error)) from None
    return model


def _picture_size(name: str, revision: str | None, config: Any) -> tuple[int, int]:
    """The height and width that its preprocessor gives, or where it has none, those of its config."""
    from transformers.image_processing_base import ImageProcessingMixin

    try:
        settings = ImageProcessingMixin.get_image_processor_dict(name, revision=revision)[0]
    except OSError:
        settings = {}
    cropped = settings.get("crop_size") if settings.get("do_center_crop", True) else None
    size = cropped or settings.get("size") or getattr(config, "image_size", 224)
    if isinstance(size, dict):
        edge = size.get("shortest_edge") or size.get("longest_edge") or 224
        return int(size.get("height") or edge), int(size.get("width") or edge)
    return (size, size) if isinstance(size, int) else (size[0], size[-1])


def _inputs(main: str, config: Any, batch: int, tokens: int, sides: tuple[Any, Any]) -> dict[str, torch.Tensor]:
    if main == "input_ids":
        ids = torch.randint(0, config.vocab_size, (batch, tokens))
        return {main: ids, "attention_mask": torch.ones_like(ids)}
    if main == "pixel_values":
        return {main: torch.randn(batch, getattr(config, "num_channels", 3), *sides)}
    if main == "input_features" and hasattr(config, "num_mel_bins"):
        # The encoder halves the frames, and takes only its full length.
        return {main: torch.randn(batch, config.num_mel_bins, 2 * config.max_source_positions)}
    raise ExportProblem(
        "misuse", f"ci_prof cannot make up a model's {main}. Load it in a `source` function of your own."
    )
