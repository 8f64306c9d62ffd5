"""A runner bundle around a program that the user brings."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from ci_prof import files
from ci_prof.errors import InputError
from ci_prof.records.artifacts import ANY_PLATFORM, BUNDLE_FILE, RunnerBundle
from ci_prof.runners import bundle
from ci_prof.tools import binaries


def around(path: Path, program: str, facts_of: Callable[[Path, Sequence[Path]], dict[str, Any]]) -> Path:
    """With the libraries that lie beside it. `facts_of` gives further RunnerFacts from the program and those."""
    if not path.exists():
        remedy = "Fix its path, or for the kit's runner, build it with `ci_prof build` or set EXECUTORCH_DIR."
        raise InputError(f"The runner {path} does not exist. {remedy}")
    files.checked_size(path, "runner")
    beside = libraries_beside(path)
    contents = {program: path} | {each.name: each for each in beside}
    digests = {name: files.digest_file(each) for name, each in contents.items()}
    version, about = f"build {digests[program][:7]}", facts_of(path, beside) | _known_of(path, digests[program])

    def fill(folder: Path) -> None:
        for name, each in contents.items():
            shutil.copyfile(each, folder / name)
        bundle.seal(
            folder, version, binaries.platform_of(path) or ANY_PLATFORM, "unknown", {}, program=program, **about
        )

    return bundle.cached([digests, about], fill)


def libraries_beside(path: Path) -> list[Path]:
    return [each for each in sorted(path.parent.iterdir()) if each.is_file() and {".so", ".dylib"} & {*each.suffixes}]


def on_the_phone(place: PurePosixPath) -> Path:
    """A script that starts a program which is already there."""

    def fill(folder: Path) -> None:
        (folder / place.name).write_text(f'#!/system/bin/sh\nLD_LIBRARY_PATH={place.parent} exec {place} "$@"\n')
        bundle.seal(folder, "on the phone", "android-arm64", "unknown", {}, program=place.name)

    return bundle.cached([str(place)], fill)


def _known_of(path: Path, digest: str) -> dict[str, Any]:
    """What it was built with, if `ci_prof build` made it."""
    manifest = path.with_name(BUNDLE_FILE)
    own = RunnerBundle.load(manifest) if manifest.is_file() else None
    return (
        own.facts.model_dump(include={"built_for", "kleidiai"}) if own and own.digests.get(path.name) == digest else {}
    )
