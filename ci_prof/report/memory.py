"""Memory by owner."""

from ci_prof.records.comparison import MemoryUse

OWNERS = ("weights", "packed weights", "the plan", "the rest")
EXPLAINED = (
    "Weights are read as the file has them. Packed weights are laid out anew as the model loads, and count here at "
    "their size in the file. The plan holds the tensors between operators, where the runtime plans them ahead. The "
    "rest is what those leave of the measured peak: code, workspaces, and copies that loading makes."
)


def owners(use: MemoryUse | None) -> dict[str, int]:
    """Those that hold any bytes."""
    amounts = (use.weights_bytes, use.packed_weights_bytes, use.plan_bytes, use.rest_bytes) if use else ()
    return {name: amount for name, amount in zip(OWNERS, amounts, strict=False) if amount}
