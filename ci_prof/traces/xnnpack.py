"""What the names of XNNPACK's operators tell, under any runtime."""

import re
from collections.abc import Sequence

from ci_prof.records.results import Site, Trait

_WEIGHTED = re.compile(r"(?:Fully Connected|Convolution|Deconvolution) \((.*)\)")


def traits(sites: Sequence[Site]) -> dict[int, Trait]:
    """Those of the operators that have constant weights, by the index of the site."""
    return {
        index: "quantised-weights" if "Q" in types[1] else "float-weights"
        for index, site in enumerate(sites)
        if site.kind == "delegated" and (types := _WEIGHTED.match(site.name))
    }


def chose_sme(operators: Sequence[str]) -> bool:
    """XNNPACK names an input that is packed for the matrix unit."""
    return any("PF32" in name for name in operators)
