"""The words for each finding: its figures, and what to do."""

import dataclasses

from ci_prof import runtimes
from ci_prof.compare.explain import leads
from ci_prof.compare.judged import JudgedCase, Lead
from ci_prof.records.comparison import Finding
from ci_prof.report import placement
from ci_prof.runtimes.protocol import Advice, Runtime
from ci_prof.traces.categories import categorise
from ci_prof.units import format_quantity, listed, plural

MOST_NAMED = 10
MOST_KINDS = 3
_FOR_LOST_SME2 = {
    "builtin": "Check what changed in the node's type or shape. `ci_prof kernels` shows which nodes execute SME.",
    "portable": "To get SME2 back, get the operator back into the delegate.",
    "blockwise": "Blockwise int4 has no SME2 kernel. Per-channel int4, `int4-channel`, has one.",
    "delegated": "Check what changed in the layer's precision or shape. `ci_prof kernels` shows what each runs on.",
}


def finding(lead: Lead, case: JudgedCase) -> Finding:
    kind, detail, remedy = _worded(lead, case)
    told = {"kind": kind, "new": lead.new, "detail": detail, "remedy": remedy, "source": lead.source}
    cost = _cost_of(lead)
    return Finding.model_validate(told | ({"cost": cost.amount, "share": cost.part} if cost else {}))


def _cost_of(lead: Lead) -> leads.Cost | None:
    """More threads cost time only where they are slower than fewer."""
    if isinstance(lead, leads.PoorScaling):
        lost_ns = max(0, lead.latency_ns - lead.fewest_ns)
        return leads.Cost(lost_ns, lost_ns / lead.latency_ns)
    cost: leads.Cost | None = getattr(lead, "cost", None)
    return cost


def _worded(lead: Lead, case: JudgedCase) -> tuple[str, str, str]:
    runtime = runtimes.named(case.case.runtime)
    match lead:
        case leads.Avoidable():
            return lead.kind, *_avoidable(lead, case, runtime)
        case leads.LeftDelegate((name, *others), calls, was_delegated, cost):
            detail = f"`{name}` {'left' if was_delegated else 'is new outside'} the delegate"
            detail += f" in {calls} calls" if calls > 1 else ""
            detail += f", and takes {_cost(cost, case)}." if cost.amount else "."
            if others:
                detail += f" Also outside it now: {', '.join(f'`{each}`' for each in others[:MOST_NAMED])}."
            return "left-delegate", detail, runtime.delegation_advice(name)
        case leads.OnTheCpu(row, cost) if case.placement:
            detail = placement.of_calls(row, case.placement) + (f", for {_cost(cost, case)}." if cost else ".")
            detail += f" {case.placement.delegate} says: {row.reason.rstrip('.')}." if row.reason else ""
            return "left-delegate" if row.new else "outside-delegate", detail, _into_delegate(row.name, case, runtime)
        case leads.Split(before, after, _, _) if case.placement:
            detail = f"{case.placement.delegate} now has {after} partitions, and each one costs a wait and two copies."
            return "split", detail, f"Put the operators that {case.placement.delegate} refuses next to each other."
        case leads.Split(before, after, transposes, cost):
            detail = f"The delegate went from {before} to {after} partitions"
            detail += f", which added {plural(transposes, 'transpose')}" if transposes else ""
            detail += f" and {_cost(cost, case)}." if transposes and cost.amount > 0 else "."
            remedy = "Data is converted on the way into and out of each partition."
            return "split", detail, f"{remedy} Group the operators that XNNPACK cannot run."
        case leads.LostSme2(operators, cost, now):
            detail = f"SME2 is lost in {plural(operators, 'operator')}, now at {_cost(cost, case)}."
            return "lost-sme2", detail, _FOR_LOST_SME2[now]
        case leads.MemoryGrowth(rate, before):
            each, thousand = format_quantity(rate, "bytes"), format_quantity(1000 * rate, "bytes")
            detail = f"Memory grows by {each} with each call on a new input, which is {thousand} in 1,000 calls."
            detail += f" In the base it grew by {format_quantity(before, 'bytes')}." if before else ""
            remedy = "Look for a kernel that keeps what it allocates, or a cache with no bound."
            return "memory-growth", detail, f"{remedy} {runtime.growth_advice}".rstrip()
        case leads.DataMovement(cost, before, largest):
            detail = f"Data movement {'now dominates' if lead.new else 'dominates'}: {_cost(cost, case)}"
            detail += f"{f', up from {before:.0%}' if lead.new else ''}. The largest is `{largest}`."
            remedy = "Keep one layout and one precision throughout, and drop permutes."
            return "data-movement", detail, f"Faster matrix kernels will not help. {remedy}"
        case leads.Sme2Headroom():
            return "sme2-headroom", *_headroom(lead, case)
        case leads.PoorScaling():
            return "threads", *_scaling(lead, case)
    raise TypeError(f"There are no words for {lead}")


def _into_delegate(operator: str, case: JudgedCase, runtime: Runtime) -> str:
    """A runtime's own advice is about XNNPACK."""
    if case.placement is None:
        return runtime.delegation_advice(operator)
    return (
        f"Rewrite it with operators, types and shapes that {case.placement.delegate} takes. If it must stay on the "
        "CPU, it costs least at the model's start or end."
    )


def _advice(case: JudgedCase, runtime: Runtime) -> Advice:
    if case.placement is None:
        return runtime.advice
    title = case.placement.delegate
    return dataclasses.replace(
        runtime.advice,
        unquantised=f"Quantise them in a way that {title} takes, unless they were left out for accuracy.",
        dequantised=f"{title} did not take the layer with its quantisation. Use a scheme that it takes.",
        never_delegated=f"{title} runs none of the model. Check that it takes the model's types and shapes.",
        conversions=f"Keep the operators between the convolutions within {title}.",
    )


def _avoidable(lead: leads.Avoidable, case: JudgedCase, runtime: Runtime) -> tuple[str, str]:
    cost, advice, first = _cost(lead.cost, case), _advice(case, runtime), lead.operators[0]
    delegate = case.placement.delegate if case.placement else "the delegate"
    shown = [f"`{name}`" for name in lead.operators[:MOST_KINDS]]
    others = lead.operators[MOST_KINDS:]
    names = listed([*shown, plural(len(others), "other kind")] if others else shown)
    calls = f"{plural(lead.calls, 'call')} to {names}"
    transposes = f", with the {plural(lead.transposes, 'transpose')} that this brings" if lead.transposes else ""
    match lead.kind:
        case "safe-softmax":
            return f"Attention's safe softmax takes {cost}. It guards against wholly masked rows.", advice.softmax_guard
        case "idle-copies":
            return f"Copies that change nothing take {cost}: {calls}.", advice.idle_copies
        case "matrix-outside":
            has_weights = any(row.name == first and row.trait == "float-weights" for row in case.operators)
            is_product = has_weights and categorise(first) == "GEMM"
            remedy = advice.matrix_outside if is_product else _into_delegate(first, case, runtime)
            return f"Matrix operators outside {delegate} take {cost}: {calls}{transposes}.", remedy
        case "split":
            detail = f"Operators between {delegate}'s {case.partitions} partitions take {cost}: {calls}{transposes}."
            return detail, _into_delegate(first, case, runtime)
        case "outside-delegate":
            return f"`{first}` runs outside {delegate}, and takes {cost}.", _into_delegate(first, case, runtime)
        case "conversions":
            return f"Changes of layout between convolutions take {cost}: {calls}.", advice.conversions
        case "unquantised":
            return f"Layers that missed quantisation take {cost}: {calls}.", advice.unquantised
        case "dequantised":
            return f"Turning weights back into floats in every inference takes {cost}: {calls}.", advice.dequantised
        case "no-sme2-kernel":
            return f"Layers whose precision has no SME2 kernel take {cost}: {calls}.", runtime.sme2_advice(first)
        case "never-delegated":
            detail = f"The model was never delegated, so plain reference kernels take {cost}. The largest is `{first}`."
            return detail, advice.never_delegated


def _cost(cost: leads.Cost, case: JudgedCase) -> str:
    part = "under 1%" if 0 < cost.part < 0.01 else f"{cost.part:.0%}"
    if case.measure == "instructions":
        return f"{format_quantity(cost.amount, 'count')} instructions, {part} of an inference"
    return f"{format_quantity(cost.amount, 'ns')}, {part} of a traced inference"


def _headroom(lead: leads.Sme2Headroom, case: JudgedCase) -> tuple[str, str]:
    """Amdahl's bound: even kernels that took no time would leave the rest."""
    detail = f"No SME2 kernel runs in {plural(lead.operators, 'matrix operator')}, at {_cost(lead.cost, case)}. "
    if case.measure == "latency":
        detail += f"At best, SME2 there makes the model {1 / max(1 - lead.cost.part, 0.01):.1f} times as fast."
    else:
        detail += "More SME2 kernels could save at most that."
    remedy = (
        "Linear layers have SME2 kernels in fp32, fp16, int8 and per-channel int4. "
        "Run `ci_prof kernels` to see which kernel each operator uses."
    )
    return detail, remedy if case.isa == "sme2" else "This device has no SME2. Measure on one that has."


def _scaling(lead: leads.PoorScaling, case: JudgedCase) -> tuple[str, str]:
    times = f"{format_quantity(lead.latency_ns, 'ns')} against {format_quantity(lead.fewest_ns, 'ns')}"
    speed = f"{lead.fewest_ns / lead.latency_ns:.2f} times as fast as {lead.fewest_threads}"
    portable = _cost(lead.portable, case)
    remedies = {
        "cores": f"It had only {plural(lead.cores, 'core')}. Use no more threads than that.",
        "slower": "The threads wait for each other, as they do when other programs use the cores. Measure again on an "
        f"idle device, and if it is the same there, ship {plural(lead.fewest_threads, 'thread')}.",
        "portable": f"Operators outside the delegate mostly use one thread, and take {portable}. Delegate them.",
        "sme-unit": "The cores of a cluster share one SME unit. Ship fewer threads, which also saves power.",
        "small": "Its operators are too small to share out, or are bound by memory. Ship fewer threads.",
    }
    return f"{case.case.threads} threads are {speed}: {times}.", remedies[lead.limit]
