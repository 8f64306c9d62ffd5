"""The config's section `litert`."""

from typing import ClassVar

from ci_prof.runtimes.protocol import LibrarySection
from ci_prof.sections.values import OneOrMore, Text


class LitertSection(LibrarySection):
    """The LiteRT that our runner loads. Text alone is taken as `release`."""

    example: ClassVar[str] = "2.4.1"

    release: Text | None = None
    """A release of `ai-edge-litert`, 2.2.0 or later, whose wheel is used."""
    library: Text | None = None
    """A libLiteRt.so of your own, built for the target, or for Android the .aar that holds it."""
    accelerator: OneOrMore[Text] = ()
    """For `backend: gpu`, the library of a GPU accelerator or the .aar that holds it. `{platform}` is the target's."""

    @property
    def linked(self) -> tuple[str, ...]:
        return self.accelerator
