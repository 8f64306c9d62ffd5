"""A comparison as a trace for Perfetto, in Chrome's JSON format: a process for each case, and a track for each side.

It is the typical inference, with each operator's median laid end to end, and no one inference that took place.
"""

import functools
import json
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from ci_prof.records.cases import SideName
from ci_prof.records.comparison import CaseComparison, Comparison
from ci_prof.report import operators

_TRACKS: dict[SideName, int] = {"base": 1, "head": 2}


def render(comparison: Comparison) -> str:
    """Emulated cases are left out, since a viewer would show their counts as time."""
    timed = (case for case in comparison.cases if case.measure == "latency" and case.operators)
    events = ",\n".join(event for number, case in enumerate(timed, 1) for event in _events(case, number))
    return f'{{"displayTimeUnit":"ns","traceEvents":[\n{events}\n]}}\n'


def _events(case: CaseComparison, process: int) -> Iterator[str]:
    """As JSON text, which for a large sweep is several times quicker than objects."""
    yield json.dumps({"ph": "M", "pid": process, "name": "process_name", "args": {"name": case.id}})
    quoted = functools.cache(json.dumps)
    places = [
        f',"args":{{"source":{quoted(operators.place(row.source))}}}' if row.source else "" for row in case.operators
    ]
    for side, track in _TRACKS.items():
        is_base, now_ns, start = side == "base", 0, f'{{"ph":"X","pid":{process},"tid":{track},"name":'
        slices = [
            (row.base_partition if is_base else row.head_partition, row, round(amount), place)
            for row, place in zip(case.operators, places, strict=True)
            if (amount := row.base if is_base else row.head) is not None
        ]
        if slices:
            yield json.dumps({"ph": "M", "pid": process, "tid": track, "name": "thread_name", "args": {"name": side}})
        for partition, group in groupby(slices, key=itemgetter(0)):
            own = list(group)
            if partition is not None:
                times = f'"ts":{now_ns}e-3,"dur":{sum(each[2] for each in own)}e-3'
                yield f'{start}"Delegate call {partition}","cat":"Delegate",{times}}}'
            for _, row, length_ns, place in own:
                name = quoted((is_base and row.base_name) or row.name)
                yield f'{start}{name},"cat":"{row.category}","ts":{now_ns}e-3,"dur":{length_ns}e-3{place}}}'
                now_ns += length_ns
