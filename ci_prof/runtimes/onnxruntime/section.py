"""The config's section `onnxruntime`."""

from pydantic import Field

from ci_prof.checkouts.checkout import Checkout
from ci_prof.errors import InputError
from ci_prof.runners.sources import as_definitions, cmake_folder, named_folder, on_side
from ci_prof.runtimes.onnxruntime.sources import OnnxRuntimeSources
from ci_prof.runtimes.protocol import LibrarySection
from ci_prof.sections.values import Definitions, OneOrMore, Text


class OnnxruntimeSection(LibrarySection):
    """The ONNX Runtime that our runner loads. Text alone is taken as `release`."""

    release: Text | None = None
    """A release, whose wheel is used."""
    library: Text | None = None
    """A libonnxruntime.so of your own, built for the target, or for Android the .aar that holds it."""
    checkout: Text | None = None
    """The folder of its sources. Without any of these keys, `ONNXRUNTIME_DIR`."""
    cmake: Definitions = Field(default_factory=dict)
    """CMake definitions for a build from sources, over ci_prof's own."""
    provider: OneOrMore[Text] = ()
    """The library of the provider for `backend: plugin`, then any that it loads. `{platform}` is the target's."""

    @property
    def linked(self) -> tuple[str, ...]:
        return self.provider

    def sources(self, side: Checkout) -> OnnxRuntimeSources | None:
        written = named_folder(self.checkout, "ONNXRUNTIME_DIR")
        if self.release or self.library or not (written or self.cmake):
            return None
        if not written:
            raise InputError("`cmake` needs ONNX Runtime's sources. Set `checkout` or ONNXRUNTIME_DIR.")
        folder = cmake_folder(on_side(side, f"{written}/cmake"), "The folder cmake of ONNX Runtime's checkout").parent
        temporary = side.head is not None and folder.is_relative_to(side.root)
        return OnnxRuntimeSources(folder, as_definitions(self.cmake), (), temporary)
