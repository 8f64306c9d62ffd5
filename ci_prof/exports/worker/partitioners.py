"""What offers a graph to each backend."""

import importlib.util
from typing import Any

from .problems import ExportProblem

_FLOATING = ("fp32", "fp16")


def check_exportable(backend: str, precision: str) -> None:
    if backend not in ("xnnpack", "portable", "vulkan", "coreml"):
        remedy = "Take it out of the matrix, and name it under the `backend` of a model that comes as a file."
        raise ExportProblem("misuse", f"ci_prof cannot export for {backend}. {remedy}")
    if backend in ("vulkan", "coreml") and precision not in _FLOATING:
        raise ExportProblem(
            "misuse",
            f"ci_prof quantises for XNNPACK alone, so it cannot export {precision} for {backend}. List that case under "
            "the model's `exclude`, or quantise and export it with `command`.",
        )
    if backend == "coreml" and importlib.util.find_spec("coremltools") is None:
        raise ExportProblem(
            "misuse",
            "Exporting for Core ML needs the package coremltools, which comes with executorch only on x86-64 Linux and "
            "macOS, and before Python 3.14. Export there, or list that case under the model's `exclude`.",
        )


def of(backend: str, precision: str, *, is_llm: bool) -> list[Any]:
    """What a backend refuses goes to ExecuTorch's own kernels, and not on to XNNPACK."""
    if backend == "vulkan":
        return [_vulkan()]
    if backend == "coreml":
        return [_coreml(precision)]
    return _xnnpack(is_llm) if backend == "xnnpack" else []


def _xnnpack(is_llm: bool) -> list[Any]:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import (
        XnnpackDynamicallyQuantizedPartitioner,
        XnnpackPartitioner,
    )

    # As ExecuTorch does for its own language models. In one pass, their quantised layers end up in cycles.
    first = [XnnpackDynamicallyQuantizedPartitioner()] if is_llm else []
    return [*first, XnnpackPartitioner()]


def _vulkan() -> Any:
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

    return VulkanPartitioner()


def _coreml(precision: str) -> Any:
    import coremltools
    from executorch.backends.apple.coreml.compiler import CoreMLBackend
    from executorch.backends.apple.coreml.partition import CoreMLPartitioner

    # Left to itself it computes an fp32 model in fp16, whose outputs would miss the tolerance of fp32.
    options = {"compute_precision": coremltools.precision.FLOAT32}
    if precision == "fp16":
        # Older systems take no fp16 inputs.
        options = {
            "compute_precision": coremltools.precision.FLOAT16,
            "minimum_deployment_target": coremltools.target.iOS16,
        }
    return CoreMLPartitioner(compile_specs=CoreMLBackend.generate_compile_specs(**options))
