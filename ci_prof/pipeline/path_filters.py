"""A suite's `paths` and `ignore-paths`: whether a change has to be checked at all."""

from ci_prof import progress
from ci_prof.checkouts import git
from ci_prof.errors import ExitCode
from ci_prof.pipeline import reporting
from ci_prof.pipeline.projects import Project
from ci_prof.records.comparison import Comparison
from ci_prof.records.run_folder import RunFolder


def select_change(head: Project, base: Project, suite_name: str, *, is_committed: bool = False) -> bool:
    """The filters are the base's, and the config always counts. Head is the working tree unless `is_committed`."""
    suite, folder = base.config.suite(suite_name), head.checkout.project

    def changes(*pathspecs: str) -> list[str]:
        diff = ("diff", "--raw", "--no-renames", str(base.revision.commit))
        if is_committed:
            return git.ask(folder, *diff, "HEAD", "--", *pathspecs).splitlines()
        new = git.listing(folder, "ls-files", "--others", "--exclude-standard", "--", *pathspecs)
        return git.ask(folder, *diff, "--", *pathspecs).splitlines() + new

    if base.borrowed or not (is_committed or suite.paths or suite.ignore_paths):
        return True
    for pattern in suite.paths:
        # A mistyped pattern would otherwise switch the check off.
        if not git.listing(base.checkout.project, "ls-files", "--", f":(glob){pattern}"):
            progress.warn(
                f"The suite's `paths` has {pattern}, which matches no file, so every change is checked. "
                "Write each pattern from the config's folder."
            )
            return True
    wanted = [f":(glob){pattern}" for pattern in suite.paths] or [":(top)"]
    ignored = [f":(glob,exclude){pattern}" for pattern in suite.ignore_paths]
    # No pattern can see the files that a submodule's new commit brings.
    submodules = [line for line in changes(":(top)", *ignored) if "160000" in line[:14]]
    return bool(submodules or changes(f":(literal){head.config_file.name}") or changes(*wanted, *ignored))


def skip(folder: RunFolder) -> Comparison:
    note = "This change touches no file that the suite's `paths` and `ignore-paths` select."
    progress.step(note)
    return reporting.save(Comparison(verdict="skipped", exit_code=ExitCode.PASSED, notes=(note,)), folder)
