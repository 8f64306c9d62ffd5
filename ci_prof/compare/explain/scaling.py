"""Whether more threads pay, from cases that differ in that alone."""

import functools
from collections.abc import Sequence

from ci_prof.compare.explain import findings
from ci_prof.compare.explain.leads import PoorScaling
from ci_prof.compare.judged import JudgedCase
from ci_prof.config.cases import with_id

# Of a perfect speed-up, the part that more threads should reach.
LEAST_SCALING = 0.25
# Work that is not shared out gains nothing from threads. It does not explain a loss of this much.
SLOWER = 1.1


def with_leads(cases: Sequence[JudgedCase]) -> list[JudgedCase]:
    """Sets each timed case beside the same one with the fewest threads."""
    fewest: dict[str, JudgedCase] = {}
    found = {}
    for case in sorted((case for case in cases if case.metric("latency")), key=lambda case: case.case.threads):
        found[case.id] = _lead(case, fewest.setdefault(with_id(case.case.replace(threads=1)).id, case))
    return [case.replace(leads=(*case.leads, lead)) if (lead := found.get(case.id)) else case for case in cases]


def _lead(case: JudgedCase, fewest: JudgedCase) -> PoorScaling | None:
    many, few, threads = case.metric("latency"), fewest.metric("latency"), case.case.threads
    more = threads / fewest.case.threads
    if not (many and few) or more <= 1 or few.head / many.head >= 1 + LEAST_SCALING * (more - 1):
        return None
    cores = len(case.cpus) or (case.environment.cores if case.environment else threads)
    portable = findings.cost_of(case, findings.total((row for row in case.operators if row.kind == "portable"), "head"))
    largest = max((row for row in case.operators if row.source), key=lambda row: row.head or 0, default=None)
    figures = fewest.case.threads, few.head, many.head
    lead = functools.partial(
        PoorScaling, *figures, cores=cores, portable=portable, new=False, source=largest.source if largest else None
    )
    if cores < threads:
        return lead("cores")
    if many.head > SLOWER * few.head:
        return lead("slower")
    if portable.part >= findings.DOMINANT:
        return lead("portable")
    return lead("sme-unit" if any(use.isa.startswith("sme") for use in case.kernels or ()) else "small")
