"""What a device says that it is."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from ci_prof.records.cases import rank
from ci_prof.records.devices import Match
from ci_prof.records.results import Environment


@dataclass(frozen=True)
class Identity:
    """`hardware` is the same over USB and the network. `platform` is that of the wheels that run on it."""

    environment: Environment
    model: str
    platform: str
    hardware: str
    warnings: tuple[str, ...] = ()

    def fits(self, match: Match) -> bool:
        globs = ((match.model, self.model), (match.soc, self.environment.soc or ""))
        level = self.environment.isa
        has_level = match.isa is None or (level is not None and rank(level) >= rank(match.isa))
        return has_level and all(glob is None or fnmatchcase(value.lower(), glob.lower()) for glob, value in globs)
