"""The built-in profiles. No rate is fitted to a model's time; docs/how-it-works/estimates.md gives their sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof.errors import InputError, suggest
from ci_prof.records.cases import rank
from ci_prof.records.work import CostProfile, Prices, Resource

_GIB = 2**30 / 1e9
# At the high end, scalar code waits on itself, and one core gets this part of the memory's bandwidth.
_SLOW_SCALARS_A_CYCLE, _SLOW_PART_OF_BANDWIDTH = 2, 0.5
_LOAD_BYTES = 16


@dataclass(frozen=True)
class _SmeUnit:
    """Each figure is in thousands of millions a second. Its bytes are loaded several vectors at a time, or singly."""

    products_32: float
    products_16: float
    products_8: float
    za_vectors: float
    streaming: float
    fast_bytes: float
    slow_bytes: float


@dataclass(frozen=True)
class _Core:
    name: str
    about: str
    ghz: float
    width: int
    vector_pipes: int
    load_pipes: int
    memory_gb_s: float
    sme: _SmeUnit | None = None

    def profile(self) -> CostProfile:
        rates: dict[Resource, float] = {
            "vector": self.ghz * self.vector_pipes,
            "core_bytes": self.ghz * self.load_pipes * _LOAD_BYTES,
        }
        fast: dict[Resource, float] = {"scalar": self.ghz * self.width, "new_bytes": self.memory_gb_s}
        slow: dict[Resource, float] = {
            "scalar": self.ghz * _SLOW_SCALARS_A_CYCLE,
            "distinct_bytes": self.memory_gb_s * _SLOW_PART_OF_BANDWIDTH,
        }
        if unit := self.sme:
            rates["outer_products_32"], rates["outer_products_16"] = unit.products_32, unit.products_16
            rates["outer_products_8"], rates["za_vectors"] = unit.products_8, unit.za_vectors
            rates["streaming"] = unit.streaming
            fast["streaming_bytes"], slow["streaming_bytes"] = unit.fast_bytes, unit.slow_bytes
        return CostProfile(
            name=self.name,
            about=self.about,
            isa="sme2" if self.sme else "neon",
            low=Prices(ns={resource: 1 / rate for resource, rate in (rates | fast).items()}, overlap=1),
            high=Prices(ns={resource: 1 / rate for resource, rate in (rates | slow).items()}, overlap=0),
        )


_CORES = (
    _Core(
        "m4", "a performance core of Apple's M4", ghz=4.4, width=10, vector_pipes=4, load_pipes=3, memory_gb_s=120,
        sme=_SmeUnit(
            products_32=1995 / 2, products_16=998, products_8=4017 / 2, za_vectors=251 / 32, streaming=31 / 32,
            fast_bytes=925 * _GIB, slow_bytes=375 * _GIB,
        ),
    ),
    _Core(
        "c1-ultra", "Arm's C1-Ultra with a C1-SME2 unit", ghz=4.21, width=10, vector_pipes=6, load_pipes=4,
        memory_gb_s=85,
        sme=_SmeUnit(
            products_32=256, products_16=512, products_8=1024, za_vectors=4, streaming=4, fast_bytes=128,
            slow_bytes=128,
        ),
    ),
    _Core(
        "neoverse-v2", "Arm's Neoverse V2, which has no SME", ghz=2.8, width=8, vector_pipes=4, load_pipes=3,
        memory_gb_s=44.8,
    ),
)  # fmt: skip
BUILT_IN = {core.name: core.profile() for core in _CORES}


def named(names: Sequence[str], folder: Path) -> tuple[CostProfile, ...]:
    """Each is a built-in profile, or a file of `ci_prof calibrate`, from that folder."""
    found: dict[str, CostProfile] = {}
    for name in dict.fromkeys(names):
        if name not in BUILT_IN and not (folder / name).exists():
            raise InputError(f"The profile '{name}' is no file, and is not built in. {suggest(name, BUILT_IN)}")
        profile = BUILT_IN.get(name) or CostProfile.load(folder / name)
        if missing := _unpriced(profile):
            raise InputError(
                f"The profile {name} has no price for {', '.join(missing)}. Run `ci_prof calibrate` again."
            )
        if found.setdefault(profile.name, profile) != profile:
            raise InputError(f"Two profiles are called '{profile.name}'. Give the file's another `name`.")
    return tuple(found.values())


def _unpriced(profile: CostProfile) -> list[Resource]:
    """Work without a price would be free. A built-in profile of the same level says which are needed."""
    like = BUILT_IN["neoverse-v2" if profile.isa == "neon" else "m4"]
    return sorted((like.low.ns.keys() - profile.low.ns.keys()) | (like.high.ns.keys() - profile.high.ns.keys()))


def for_level(chosen: Sequence[CostProfile], isa: str) -> list[CostProfile]:
    """Those that have the level. The built-in ones stand in where none that was chosen has it."""
    fitting = [each for each in chosen if rank(each.isa) >= rank(isa)]
    return fitting or [each for each in BUILT_IN.values() if rank(each.isa) >= rank(isa)]
