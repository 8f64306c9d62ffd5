"""Read a step's output file as GitHub's runner does."""

import itertools
from pathlib import Path


def read_outputs(path: Path) -> dict[str, str]:
    outputs = {}
    lines = iter(path.read_text().splitlines())
    for line in lines:
        name, heredoc, end = line.partition("<<")
        if heredoc and "=" not in name:
            outputs[name] = "\n".join(itertools.takewhile(end.__ne__, lines))
        else:
            name, value = line.split("=", 1)
            outputs[name] = value
    return outputs
