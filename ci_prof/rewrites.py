"""For an export script of your own: the rewrites that `rewrites` in the config applies."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ci_prof.config.rewrites import NAMES, REWRITES
from ci_prof.errors import InputError, suggest

if TYPE_CHECKING:
    from torch.export import ExportedProgram

__all__ = ["NAMES", "REWRITES", "apply"]


def apply(exported_program: "ExportedProgram", names: str | Iterable[str]) -> "ExportedProgram":
    """Returns the program with the named rewrites, and leaves the given one as it is.

    Call it after any quantisation, just before lowering. The order of the names does not matter.
    """
    from torch.export import ExportedProgram

    from ci_prof.exports.worker.rewrites import rewrite

    wanted = [names] if isinstance(names, str) else list(names)
    for name in wanted:
        if name not in NAMES:
            raise InputError(f"'{name}' is not a rewrite. {suggest(str(name), NAMES)}")
    if not isinstance(exported_program, ExportedProgram):
        raise InputError(
            f"A {type(exported_program).__name__} cannot be rewritten. Pass what torch.export.export returns."
        )
    return rewrite(exported_program, wanted)[0]
