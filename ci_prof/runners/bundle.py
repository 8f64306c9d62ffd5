"""A runner bundle: a relocatable folder, cached by a hash of all that goes into it."""

from pathlib import Path

from ci_prof import cache, files, progress
from ci_prof.errors import InputError
from ci_prof.records.artifacts import BUNDLE_FILE, RunnerBundle, RunnerFacts
from ci_prof.runners import compiler, sdk

PROGRAMS = ("runner", "conductor")


def build(version: str, target_platform: str) -> Path:
    """The cached bundle for one ExecuTorch version, built first if it is missing or damaged."""
    cxx = compiler.find()
    recipe = [*sorted(compiler.SOURCES.iterdir()), Path(compiler.__file__)]
    key = [version, target_platform, cxx.argv, cxx.version, [files.digest_file(path) for path in recipe]]
    folder = cache.entry("runners", files.digest_value(key))
    with cache.locked(folder):
        try:
            open_bundle(folder)
        except InputError:
            sdk_folder = sdk.obtain(version, target_platform)
            progress.step(f"Building the runner for ExecuTorch {version} on {target_platform}")
            with files.building(folder) as partial:
                compiler.build_programs(cxx, sdk_folder, target_platform, partial)
                seal(partial, version, target_platform, cxx.version)
    return folder


def seal(folder: Path, version: str, target_platform: str, compiler_version: str) -> None:
    """Write the manifest of the programs and libraries in `folder`."""
    digests = files.digest_folder(folder, but=BUNDLE_FILE)
    facts = RunnerFacts(
        digest=files.digest_value(digests), runtime_version=version, platform=target_platform, compiler=compiler_version
    )
    RunnerBundle(facts=facts, digests=digests).save(folder / BUNDLE_FILE)


def open_bundle(folder: Path) -> RunnerBundle:
    bundle = RunnerBundle.load(folder / BUNDLE_FILE)
    files.verify_folder(folder, bundle.digests, "Run `ci_prof build` again.")
    for name in PROGRAMS:
        # A trip through a CI artifact clears the execute bits.
        if not (folder / name).stat().st_mode & 0o100:
            (folder / name).chmod(0o755)
    return bundle
