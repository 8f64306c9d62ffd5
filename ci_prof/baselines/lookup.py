"""Finds the baselines that stand for a commit: those in its tree, and the data branch's of it and its ancestors."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof import baselines
from ci_prof.baselines.branch import DataBranch, Entry
from ci_prof.checkouts import git
from ci_prof.errors import InputError
from ci_prof.records.base import Failure
from ci_prof.records.results import Baseline, Launch


@dataclass(frozen=True)
class Found:
    """`history` ends with the baseline that sets the level, which is `distance` commits back, or None if by hand."""

    history: tuple[Baseline, ...] = ()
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
    distances = {each[: baselines.COMMIT_CHARS]: distance for distance, each in enumerate(lineage)}
    owners = {name: case_id for case_id, names in ids.items() for name in names}
    entries: dict[str, list[Entry]] = defaultdict(list)
    for entry in branch.baselines(list(owners)):
        if entry.commit in distances:
            entries[owners[entry.case_id]].append(entry)
    chosen = {}
    for case_id, own in entries.items():
        own.sort(key=lambda entry: (-distances[entry.commit], entry.path.rpartition("/")[2]))
        if distances[own[-1].commit] <= most:
            chosen[case_id] = own[-baselines.WINDOW :]
    read = branch.read([entry for own in chosen.values() for entry in own], Baseline)
    found = {}
    for case_id, own in chosen.items():
        loaded = [next(read) for _ in own]
        if error := next((each for each in loaded if isinstance(each, InputError)), None):
            found[case_id] = Found(failure=Failure.of(error))
        else:
            found[case_id] = Found(tuple(e for e in loaded if isinstance(e, Baseline)), distances[own[-1].commit])
    return found


def _merged(by_hand: Sequence[Baseline], recorded: Found) -> Found:
    """Of the two kinds, the one that was measured last sets the level."""
    if recorded.failure or not (by_hand or recorded.history):
        return recorded
    hand_leads = by_hand and (not recorded.history or by_hand[-1].measured_at > recorded.history[-1].measured_at)
    *earlier, newest = [*recorded.history, *by_hand] if hand_leads else [*by_hand, *recorded.history]
    history = (*map(_condensed, earlier[1 - baselines.WINDOW :]), newest)
    return Found(history, None if hand_leads else recorded.distance)


def _condensed(baseline: Baseline) -> Baseline:
    """An earlier job counts only by its medians, and a plan holds up to 50 for each case."""
    result = baseline.result
    figures = [name for name in Launch.model_fields if name != "turns_ns"] if result.launches else []
    medians = {name: statistics.median(getattr(each, name) for each in result.launches) for name in figures}
    if medians:
        return baseline.replace(result=result.replace(launches=(Launch(**medians),), operators=(), observation=None))
    assert result.observation
    whole = result.observation.nodes[0].replace(name="all", instructions=result.instructions, kernels={})
    return baseline.replace(result=result.replace(observation=result.observation.replace(nodes=(whole,))))
