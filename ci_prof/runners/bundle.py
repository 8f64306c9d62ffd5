"""A runner bundle: a relocatable folder, cached by a hash of all that goes into it."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ci_prof import __version__, cache, files
from ci_prof.errors import InputError
from ci_prof.records.artifacts import BUNDLE_FILE, PROTOCOL, RunnerBundle, RunnerFacts
from ci_prof.runners import compiling
from ci_prof.tools import compiler


def cached(inputs: object, fill: Callable[[Path], None], *made_by: Path) -> Path:
    """The bundle of those inputs, filled first if it is missing or damaged. `made_by` is the runtime's own code."""
    recipe = files.digest_code(Path(__file__).parent, Path(compiler.__file__).parent, *made_by)
    folder = cache.entry("runners", files.digest_value([inputs, recipe]))
    with cache.locked(folder):
        try:
            open_bundle(folder)
        except (InputError, OSError):
            with files.building(folder) as partial:
                fill(partial)
    return folder


def with_libraries(source: Path, libraries: Mapping[str, Path]) -> Path:
    """A cached copy of a bundle that also has those files, under those names."""
    own = open_bundle(source)

    def fill(folder: Path) -> None:
        for name, path in {**{name: source / name for name in own.digests}, **libraries}.items():
            shutil.copyfile(path, folder / name)
        digests = files.digest_folder(folder, but=BUNDLE_FILE)
        facts = own.facts.replace(digest=files.digest_value(digests))
        own.replace(facts=facts, digests=digests).save(folder / BUNDLE_FILE)
        _restore_execute_bits(folder, facts)

    return cached([own.model_dump(), {name: files.digest_file(path) for name, path in libraries.items()}], fill)


def seal(
    folder: Path,
    version: str,
    platform: str,
    compiler_version: str,
    provenance: Mapping[str, str],
    **about: Any,
) -> None:
    """Write the manifest of the programs and libraries in `folder`. `about` has further RunnerFacts."""
    digests = files.digest_folder(folder, but=BUNDLE_FILE)
    facts = RunnerFacts(
        digest=files.digest_value(digests),
        runtime_version=version,
        platform=platform,
        compiler=compiler_version,
        protocol=PROTOCOL,
        libc="glibc" if compiling.LOADERS.get(platform) in digests else None,
        **about,
    )
    RunnerBundle(facts=facts, provenance={"ci_prof": __version__, **provenance}, digests=digests).save(
        folder / BUNDLE_FILE
    )
    _restore_execute_bits(folder, facts)


def open_bundle(folder: Path) -> RunnerBundle:
    bundle = RunnerBundle.load(folder / BUNDLE_FILE)
    files.verify_folder(
        folder, bundle.digests, "Run `ci_prof build` again, or `export` if the runner has code of your own."
    )
    _restore_execute_bits(folder, bundle.facts)
    return bundle


def command(bundle: RunnerBundle, folder: PurePosixPath, program: str) -> list[str]:
    """The words that start one of the bundle's programs, with the bundle at `folder` on the target."""
    loader = compiling.LOADERS.get(bundle.facts.platform, "")
    through = [str(folder / loader), "--library-path", str(folder)] if loader in bundle.digests else []
    return [*through, str(folder / program)]


def _restore_execute_bits(folder: Path, facts: RunnerFacts) -> None:
    """A trip through a CI artifact clears them."""
    for path in (folder / name for name in (facts.program, "conductor", "observer", *compiling.LOADERS.values())):
        if path.exists() and not path.stat().st_mode & 0o100:
            path.chmod(0o755)
