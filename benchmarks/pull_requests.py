"""How long `check` takes on three kinds of pull request, beside the release, in a repository with three real models."""

import json
import os
import shutil
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks import release
from benchmarks.speed import CI_PROF
from ci_prof import process
from tests.support.repository import Repository

LONGEST_S = 3600
HUB_NAMES = {
    "embedder": "sentence-transformers/all-MiniLM-L6-v2",
    "sentiment": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "pictures": "microsoft/resnet-50",
}
EMBEDDER = f"""
    import torch
    from transformers import AutoModel

    class Embedder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = AutoModel.from_pretrained("{HUB_NAMES["embedder"]}")

        def forward(self, ids, mask):
            return self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state.mean(1)

    def build():
        return Embedder(), (torch.randint(1000, 20000, (1, 128)), torch.ones(1, 128, dtype=torch.int64))
"""
CLASSIFIER = """
    import torch
    from transformers import {kind}

    class Classifier(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = {kind}.from_pretrained("{name}")

        def forward(self, inputs):
            return self.model(inputs).logits

    def build():
        return Classifier(), {example}
"""
MAIN = {
    "README.md": "An app.\n",
    "ci_prof.yaml": json.dumps({"models": {name: f"app.{name}:build" for name in HUB_NAMES}}),
    "app/__init__.py": "",
    "app/embedder.py": EMBEDDER,
    "app/sentiment.py": CLASSIFIER.format(
        kind="AutoModelForSequenceClassification",
        name=HUB_NAMES["sentiment"],
        example="torch.randint(1000, 20000, (1, 64))",
    ),
    "app/pictures.py": CLASSIFIER.format(
        kind="AutoModelForImageClassification", name=HUB_NAMES["pictures"], example="torch.randn(1, 3, 224, 224)"
    ),
}
CHANGE = {"app/embedder.py": EMBEDDER.replace(".mean(1)", ".tanh().mean(1)")}
REFACTOR = {
    "app/pooling.py": "def pooled(states):\n    return states.mean(1)\n",
    "app/embedder.py": EMBEDDER.replace("self.encoder", "self.backbone")
    .replace("import torch", "import torch\n    from app.pooling import pooled")
    .replace("return self.backbone", "return pooled(self.backbone")
    .replace(".mean(1)", ")"),
}


@dataclass(frozen=True)
class Version:
    """One ci_prof, with a repository and a cache of its own."""

    source: Path
    repository: Repository
    cache: Path

    def run(self, *arguments: str) -> tuple[float, str]:
        variables = os.environ | {"PYTHONPATH": str(self.source), "CI_PROF_CACHE": str(self.cache)}
        started = time.perf_counter()
        finished = process.run([*CI_PROF, *arguments], timeout_s=LONGEST_S, cwd=self.repository.path, env=variables)
        if finished.code not in (0, 1):
            raise SystemExit(finished.evidence)
        return time.perf_counter() - started, finished.stdout

    def check(self, edits: dict[str, str], identical: int) -> float:
        """The seconds of a pull request's check, which must find that many models identical."""
        self.repository.git("switch", "--quiet", "--force-create", "change", "main")
        self.repository.commit(edits)
        seconds, printed = self.run("check", "--base", "main", "--json")
        states = [case["state"] for case in json.loads(printed)["cases"]]
        if states.count("identical") != identical:
            raise SystemExit(f"{identical} models should be identical, and the states are {states}.")
        click.echo(f"{self.source.name}, {', '.join(edits)}: {seconds:.2f} s", err=True)
        return seconds

    def export_main(self) -> None:
        self.repository.git("switch", "--quiet", "main")
        self.run("export")


def measured(source: Path, scratch: Path, repeats: int) -> dict[str, float]:
    version = Version(source, Repository.create(scratch / "app"), scratch / "cache")
    version.repository.commit(MAIN)
    version.run("build")
    seconds = {"A changed model, with no export in the cache": version.check(CHANGE, identical=2)}
    if source == release.ROOT:
        # As each push to main does. The release can use no export of main's, and has the base's from the check above.
        version.export_main()
    edits = ({"README.md": f"Edit {number}.\n"} for number in range(repeats))
    seconds["An edit to the README"] = statistics.median(version.check(each, identical=3) for each in edits)
    seconds["A refactor of one model"] = version.check(REFACTOR, identical=3)
    shutil.rmtree(version.cache)
    return seconds


@click.command()
def main() -> None:
    from transformers import AutoModel

    for name in HUB_NAMES.values():
        # Outside the times.
        AutoModel.from_pretrained(name)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        now = measured(release.ROOT, scratch / "now", repeats=5)
        before = measured(release.unpack(scratch), scratch / "before", repeats=1)
    print(f"| Pull request | {release.RELEASE} | Now | Times faster |\n|:--|--:|--:|--:|")
    for title, seconds in now.items():
        print(f"| {title} | {before[title]:.1f} s | {seconds:.1f} s | {before[title] / seconds:.1f} |")


if __name__ == "__main__":
    main()
