"""The delegates in a .pte other than XNNPACK: what they leave on the CPU, and whether a runner has them."""

import mmap
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import MappingProxyType

from ci_prof.records.placement import PlacedOperator, Placement
from ci_prof.records.sources import Call, SourceMap
from ci_prof.runners import bundle
from ci_prof.runtimes.executorch import pte, sdk
from ci_prof.runtimes.protocol import Delegate
from ci_prof.units import listed

KNOWN = MappingProxyType({"vulkan": Delegate("Vulkan", uses_vulkan=True), "coreml": Delegate("Core ML")})
# What each registers itself as, and what a program calls it. Any other backend goes by that name alone.
_IDS = {"vulkan": "VulkanBackend", "coreml": "CoreMLBackend"}
_BY_ID = {own: name for name, own in _IDS.items()}
# native/executorch.cpp loads this library if it finds it beside itself.
_COREML_LIBRARY, _MAC, _RUNTIME_OF_WHEEL = "libexecutorch_backend_coreml.dylib", "darwin-arm64", "libexecutorch.dylib"


def backends_in(path: Path, methods: Sequence[str]) -> tuple[str, ...]:
    ids = {step.backend for method in methods for step in pte.read_steps(path, method)}
    return tuple(sorted(_BY_ID.get(own, own) for own in ids if own and own != pte.XNNPACK))


def placement(path: Path, methods: Sequence[str], backends: Sequence[str], sources: SourceMap) -> Placement:
    """Of all those methods together. `sources` are the first one's."""
    steps = [
        (step, sources.calls.get(step.instruction) if method == methods[0] else None)
        for method in methods
        for step in pte.read_steps(path, method)
    ]
    return Placement(
        delegate=listed([KNOWN[name].title if name in KNOWN else name for name in backends]),
        partitions=sum(step.backend not in (None, pte.XNNPACK) for step, _ in steps),
        outside=tuple(each for step, call in steps for each in _on_the_cpu(step, call)),
    )


def _on_the_cpu(step: pte.ProgramStep, call: Call | None) -> Iterator[PlacedOperator]:
    """What falls from a GPU to XNNPACK, as it does with both partitioners, is on the CPU all the same."""
    if step.backend is None:
        yield PlacedOperator(name=step.operators[0], source=call.source if call else None)
    for place, name in enumerate(step.operators if step.backend == pte.XNNPACK else ()):
        own = call.nodes[place][1] if call and place < len(call.nodes) else None
        yield PlacedOperator(name=f"{name} (XNNPACK)", source=own or (call.source if call else None))


def in_bundle(backend: str, folder: Path) -> bool:
    """A backend registers itself by its name, so that is in the runner or in one of its libraries.

    No program has to start, so the machine that builds can tell this of a runner for a phone.
    """
    wanted = _IDS.get(backend, backend).encode() + b"\0"
    binaries = (
        path for path in folder.iterdir() if path.name == "runner" or ".so" in path.name or ".dylib" in path.name
    )
    return any(_holds(path, wanted) for path in binaries if path.stat().st_size)


def _holds(path: Path, wanted: bytes) -> bool:
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(wanted) >= 0


def in_release(backend: str, platform: str) -> bool:
    return backend == "coreml" and platform == _MAC


def added_to(folder: Path, backends: Sequence[str]) -> Path:
    """Core ML comes from the wheel that the bundle was made of. A build from sources has its own backends."""
    runner = bundle.open_bundle(folder)
    if not any(in_release(each, runner.facts.platform) for each in backends) or _RUNTIME_OF_WHEEL not in runner.digests:
        return folder
    library = sdk.obtain(runner.facts.runtime_version, _MAC) / "lib" / _COREML_LIBRARY
    return bundle.with_libraries(folder, {library.name: library}) if library.is_file() else folder
