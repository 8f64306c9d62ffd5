"""ONNX Runtime's plug-in execution providers: their libraries, and which nodes one took."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from ci_prof import files
from ci_prof.errors import InputError
from ci_prof.records.placement import PlacedOperator, Placement
from ci_prof.runners import bundle, wheels
from ci_prof.runtimes.onnxruntime import library, onnx_profile
from ci_prof.runtimes.onnxruntime.onnx_profile import Operand, RanNode
from ci_prof.runtimes.protocol import Delegate
from ci_prof.traces.spans import Label

KNOWN = MappingProxyType(
    {
        "webgpu": Delegate("WebGPU", uses_vulkan=True),
        "plugin": Delegate("the plug-in provider", uses_vulkan=True, may_be_npu=True),
    }
)
WEBGPU_PACKAGE, WEBGPU_VERSION = "onnxruntime-ep-webgpu", "0.4.0"
_IN_ITS_WHEEL = r"onnxruntime_ep_webgpu/libonnxruntime_providers_webgpu\.(so|dylib)"
# native/onnxruntime.cpp keeps these two settings for itself.
_PROVIDER = "ci_prof.provider"
ON_A_SOFTWARE_GPU = MappingProxyType({"ci_prof.software_gpu": "1"})
_TO_HOST, _COPIES = "MemcpyToHost", ("MemcpyToHost", "MemcpyFromHost")
_READS_SIZES = ("Shape", "Size")
# The longest list of sizes is a padding, with two for each of 8 axes.
_MOST_SIZES = 16
_REMEDY_FOR_LOG = {
    "the provider offers no device": (
        "The provider finds no device on this target. A GPU needs its Vulkan driver, so install that, and check "
        "VK_DRIVER_FILES if it is set."
    ),
    "cannot load plug-in providers": "Choose ONNX Runtime 1.25 or newer.",
    "is below the minimum required version": "Choose a newer ONNX Runtime.",
    "the runner lacks the provider": "Name its library under `onnxruntime.provider`.",
}


def file_name(backend: str, platform: str) -> str:
    """In a bundle."""
    return f"libonnxruntime_providers_{backend}{Path(library.RUNNER.file_name(platform)).suffix}"


def settings(backends: Sequence[str], platform: str) -> Mapping[str, str]:
    return {_PROVIDER: file_name(backends[0], platform)} if backends else {}


def webgpu_library(platform: str) -> Path:
    name = file_name("webgpu", platform)
    return library.from_wheel(WEBGPU_PACKAGE, WEBGPU_VERSION, platform, _IN_ITS_WHEEL, name)


def added_to(folder: Path, backends: Sequence[str]) -> Path:
    if "webgpu" not in backends:
        return folder
    if (platform := bundle.open_bundle(folder).facts.platform) not in wheels.WHEEL_PLATFORMS:
        raise InputError(
            f"The WebGPU provider has no wheel for {platform}. Name your build of it under `onnxruntime.provider`, and "
            "give the model `backend: plugin`."
        )
    return bundle.with_libraries(folder, {(own := webgpu_library(platform)).name: own})


def with_own(folder: Path, paths: Sequence[Path]) -> Path:
    """The first is the user's provider, and the others are what it loads from beside itself."""
    for path in paths:
        files.checked_size(path, "provider's library")
    name = file_name("plugin", bundle.open_bundle(folder).facts.platform)
    return bundle.with_libraries(folder, {name: paths[0], **{path.name: path for path in paths[1:]}})


def remedy_for_log(log: str) -> str | None:
    return next((remedy for clue, remedy in _REMEDY_FOR_LOG.items() if clue in log), None)


def placement(profile: Path, backend: str) -> Placement:
    """The nodes are those that ran, after ONNX Runtime's fusions. The copies that it adds are none of the model's."""
    ran = onnx_profile.nodes_that_ran(profile)
    shares_memory = KNOWN[backend].may_be_npu and not any(node.label.name in _COPIES for node in ran)
    nodes = list(dict.fromkeys(_but_for_sizes(ran, shares_memory=shares_memory)))
    own = [node for node in nodes if node.name not in _COPIES]
    return Placement(
        delegate=KNOWN[backend].title,
        partitions=_partitions(nodes, shares_memory=shares_memory),
        outside=tuple(PlacedOperator(name=n.name, source=n.source) for n in own if n.kind != "delegated"),
        inside=tuple(PlacedOperator(name=n.name, source=n.source) for n in own if n.kind == "delegated"),
    )


def _but_for_sizes(nodes: Sequence[RanNode], *, shares_memory: bool) -> Iterator[Label]:
    """ONNX Runtime keeps arithmetic on sizes on the CPU on purpose, and a GPU does not wait for it.

    A profile has no edges, so a tensor is known by its type and shape. One that may be the GPU's result is no size.
    """
    sizes: set[Operand] = set()
    copied: set[Operand] = set()
    for label, inputs, outputs in nodes:
        if label.name == _TO_HOST:
            copied.update(outputs)
        if label.name in _READS_SIZES:
            # An NPU's partition does end for the CPU to read a size.
            is_of_sizes = label.kind == "delegated" or not (shares_memory or copied.intersection(inputs))
        else:
            are_few = all(len(each.shape) <= 1 and math.prod(each.shape) <= _MOST_SIZES for each in (*inputs, *outputs))
            reads_sizes = bool(sizes.intersection(inputs)) and not copied.intersection(inputs)
            is_of_sizes = label.kind != "delegated" and are_few and reads_sizes
        if is_of_sizes:
            sizes.update(outputs)
        if label.kind == "delegated" or not is_of_sizes:
            yield label


def _partitions(nodes: Sequence[Label], *, shares_memory: bool) -> int:
    """One ends where the CPU needs a result. With a GPU that is at a copy."""
    count, is_open = 0, False
    for node in nodes:
        if node.name == _TO_HOST or (node.kind != "delegated" and shares_memory):
            is_open = False
        elif node.kind == "delegated" and node.name not in _COPIES:
            count, is_open = count + (not is_open), True
    return count
