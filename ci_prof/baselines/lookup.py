"""Finds the baselines that stand for a commit: those in its tree, and the data branch's of it and its ancestors."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ci_prof import baselines
from ci_prof.baselines.branch import DataBranch
from ci_prof.checkouts import git
from ci_prof.errors import InputError
from ci_prof.records.base import Failure
from ci_prof.records.history import Point
from ci_prof.records.results import Baseline


@dataclass(frozen=True)
class Found:
    """`history` ends with the baseline that sets the level, which is `distance` commits back, or None if by hand."""

    history: tuple[Baseline, ...] = ()
    earlier: tuple[Point, ...] = ()
    distance: int | None = None
    failure: Failure | None = None


def depth(max_distance: int) -> int:
    """How many commits a clone needs for a full lookup."""
    return max_distance + baselines.WINDOW


def find(
    ids: Mapping[str, Sequence[str]], folder: Path, branch: DataBranch | None, commit: str | None, max_distance: int
) -> dict[str, Found]:
    """`ids` has each case's own id and its former ones. A later or unrelated commit's baseline is never used."""
    recorded = _recorded(ids, branch, commit, max_distance) if branch and commit else {}
    found = {}
    for case_id, names in ids.items():
        try:
            by_hand = [each for name in names for each in baselines.history(folder, name)]
            found[case_id] = _merged(sorted(by_hand, key=lambda each: each.measured_at), recorded.get(case_id, Found()))
        except InputError as error:
            found[case_id] = Found(failure=Failure.of(error))
    return found


def _recorded(ids: Mapping[str, Sequence[str]], branch: DataBranch, commit: str, most: int) -> dict[str, Found]:
    lineage = git.lineage(branch.root, commit, depth(most))
    back = {each[: baselines.COMMIT_CHARS]: distance for distance, each in enumerate(lineage)}
    distances = {name: back[own] for name in reversed(branch.run_names()) if (own := baselines.commit_in(name)) in back}
    owners = {name: case_id for case_id, names in ids.items() for name in names}
    nearest: dict[str, tuple[str, str]] = {}
    earlier: dict[str, list[Point]] = defaultdict(list)
    for name, run in branch.runs(sorted(distances, key=distances.__getitem__)):
        for point, case_id in ((point, owners[point.id]) for point in run.points if point.id in owners):
            if case_id in nearest:
                earlier[case_id].append(point)
            elif distances[name] <= most:
                nearest[case_id] = point.id, name
        if all(len(earlier[case_id]) >= baselines.WINDOW - 1 for case_id in ids):
            break
    found = {}
    for (case_id, (_, name)), read in zip(nearest.items(), branch.baselines(list(nearest.values())), strict=True):
        if isinstance(read, InputError):
            found[case_id] = Found(failure=Failure.of(read))
        else:
            found[case_id] = Found((read,), tuple(earlier[case_id][: baselines.WINDOW - 1]), distances[name])
    return found


def _merged(by_hand: Sequence[Baseline], recorded: Found) -> Found:
    """Of the two kinds, the one that was measured last sets the level."""
    if recorded.failure or not by_hand:
        return recorded
    if recorded.history and recorded.history[-1].measured_at >= by_hand[-1].measured_at:
        return replace(recorded, history=(*by_hand, *recorded.history))
    return replace(recorded, history=(*recorded.history, *by_hand), distance=None)
