"""The gates on kernels: those that a case expects, none above its level, and none lost by the change."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from fnmatch import fnmatchcase

from ci_prof.compare.explain import alignment
from ci_prof.compare.judged import JudgedCase, KernelVerdict
from ci_prof.records.cases import Expectation, Gates, Isa, rank
from ci_prof.records.comparison import KernelUse
from ci_prof.records.plan import PlannedCase
from ci_prof.records.results import Node, Observation
from ci_prof.records.sources import Source
from ci_prof.traces import kleidiai
from ci_prof.traces.categories import MATRIX
from ci_prof.traces.kleidiai import Kernel


def uses(observation: Observation) -> tuple[KernelUse, ...]:
    """Those that compute come first."""
    callers: dict[str, dict[str, int]] = defaultdict(dict)
    sources: dict[str, dict[str, Source]] = defaultdict(dict)
    for label, node in zip(alignment.labels(observation.nodes), observation.nodes, strict=True):
        for name, calls in node.kernels.items():
            callers[name][label] = calls
            sources[name] |= {label: node.source} if node.source else {}
    found = (
        KernelUse(**asdict(kleidiai.describe(name)), calls=sum(own.values()), operators=own, sources=sources[name])
        for name, own in callers.items()
    )
    return tuple(sorted(found, key=lambda use: use.role))


def computing(node: Node) -> list[Kernel]:
    """Highest level first."""
    kernels = (kernel for kernel in map(kleidiai.describe, node.kernels) if kernel.role == "compute")
    return sorted(kernels, key=lambda kernel: -rank(kernel.isa))


def judge(base: Observation | None, head: Observation | None, gates: Gates, asked: Isa | None) -> list[KernelVerdict]:
    """`asked` is the case's level. A rule about a higher level than the run's does not apply to it."""
    level = head.isa if head else asked
    rules = [rule for rule in gates.expect if level is None or rank(rule.isa) <= rank(level)]
    if head is None:
        return [KernelVerdict(rule="expect", outcome="unproven", expected=rule) for rule in rules]
    checks = list(_lost(base, head)) if base and base.isa == head.isa and gates.lost_kernels else []
    return [*_above_level(head), *checks, *(_expected(head, rule) for rule in rules)]


def stays_unproven(case: JudgedCase, planned: PlannedCase) -> bool:
    """Whether it expects a kernel that neither this case nor an emulated one looks for."""
    return not planned.twins and any(check.outcome == "unproven" for check in case.kernel_checks)


def _above_level(head: Observation) -> Iterator[KernelVerdict]:
    for use in uses(head):
        if rank(use.isa) > rank(head.isa):
            yield KernelVerdict(rule="level", outcome="failed", operator=next(iter(use.operators)), kernel=use.name)


def _lost(base: Observation, head: Observation) -> Iterator[KernelVerdict]:
    """An operator that the change removed has lost nothing, nor has one that only runs at another point."""
    names = alignment.labels(head.nodes)
    pairs = [(None if old is None else base.nodes[old], new) for old, new in alignment.align(base.nodes, head.nodes)]
    gained = [head.nodes[new] for old, new in pairs if new is not None and _level(head.nodes[new]) > _level(old)]
    for old, new in pairs:
        if old is None or new is None or _level(old) <= _level(head.nodes[new]):
            continue
        if moved := next((node for node in gained if (node.name, node.kernels) == (old.name, old.kernels)), None):
            gained.remove(moved)
            continue
        had = computing(old)[0].name
        yield KernelVerdict(rule="lost", outcome="failed", operator=names[new], node=head.nodes[new], kernel=had)


def _level(node: Node | None) -> int:
    return max((rank(kernel.isa) for kernel in computing(node)), default=0) if node else 0


def _expected(head: Observation, rule: Expectation) -> KernelVerdict:
    named = dict(zip(alignment.labels(head.nodes), head.nodes, strict=True))
    if rule.operator:
        chosen = [label for label, node in named.items() if _is_named(rule.operator, label, node)]
    else:
        chosen = [label for label, node in named.items() if node.kernels or node.category in MATRIX]
    lacking = [label for label in chosen if not any(_satisfies(kernel, rule) for kernel in computing(named[label]))]
    if chosen and (not lacking if rule.operator else len(lacking) < len(chosen)):
        return KernelVerdict(rule="expect", outcome="met", expected=rule)
    failed = KernelVerdict(rule="expect", outcome="failed", expected=rule)
    return failed.replace(operator=lacking[0], node=named[lacking[0]], others=len(lacking) - 1) if lacking else failed


def _is_named(pattern: str, label: str, node: Node) -> bool:
    names = (label, alignment.family(label), node.name, alignment.family(node.name))
    return any(fnmatchcase(name.lower(), pattern.lower()) for name in names)


def _satisfies(kernel: Kernel, rule: Expectation) -> bool:
    named = rule.kernel is None or fnmatchcase(kernel.name, f"*{rule.kernel}*")
    return named and rank(kernel.isa) >= rank(rule.isa) and rule.variant in (None, kernel.variant)
