"""The playbooks: their format, and their commands in the catalog's order."""

import re
import runpy
import shutil
import sys
import types

import pytest
import skills_ref
import torch

from tests.support import pages
from tests.support.cli import PROJECT

SKILLS = PROJECT / "skills"
ORDER = [SKILLS / path for path in re.findall(r"\((ci-prof-[\w-]+/SKILL.md)\)", (SKILLS / "README.md").read_text())]
SECTIONS = ["Inputs", "Steps", "Verify", "Expected outputs", "If it fails", "Hand-off"]


@pytest.mark.parametrize("page", sorted(SKILLS.glob("*/SKILL.md")), ids=lambda page: page.parent.name)
def test_a_playbook_is_valid_listed_and_whole(page):
    text = page.read_text()
    assert (skills_ref.validate(page.parent), page in ORDER) == ([], True)
    assert re.findall(r"^## (.*)", text, re.MULTILINE) == SECTIONS
    assert all((SKILLS / name).is_dir() for name in re.findall(r"`(ci-prof-[\w-]+)`", text))
    assert set(re.findall(r"^```sh (.+)", text, re.MULTILINE)) <= {"needs-hardware"}


def test_the_commands_work_in_order(repository, arm_bundle):
    repository.commit({})
    repository.run("init", "--skills", code=0)
    for page in ORDER[:-1]:
        for block in pages.blocks(page.read_text()):
            pages.run(block, repository.path)
    assert len(list(repository.path.glob(".agents/skills/*/SKILL.md"))) == len(ORDER)


def test_triage_finds_the_commit_and_passes_once_it_is_mended(repository, models, arm_bundle):
    config = "models: {m: pte:m.pte}\ntargets: {q: {kind: qemu}}"
    base = repository.commit({"ci_prof.yaml": config, "m.pte": models / "linear.pte"})
    bad = repository.commit({"m.pte": models / "undelegated.pte"})
    repository.commit({})
    reproduce, bisect, verify = pages.blocks(ORDER[-1].read_text())
    pages.run(reproduce, repository.path, BASE=base)
    assert bad[:7] in pages.run(bisect, repository.path, BASE=base)
    pages.run(verify, repository.path, codes=[1], BASE=base)
    repository.commit({"m.pte": models / "linear.pte"})
    pages.run(verify, repository.path, BASE=base)


class Encoder(torch.nn.Conv2d):
    def forward(self, image):
        return {"backbone_fpn": [super().forward(image)], "vision_pos_enc": None}


def test_the_edgetam_example_refuses_a_checkpoint_that_lacks_a_weight(repository, monkeypatch):
    config = "model: {image_encoder: {_target_: stand_in.Encoder, _args_: [3, 2, 1]}}"
    repository.write({"sam2/configs/edgetam.yaml": config, "checkpoints/edgetam.pt": ""})
    monkeypatch.setitem(sys.modules, "stand_in", types.SimpleNamespace(Encoder=Encoder))
    build = runpy.run_path(shutil.copy(SKILLS / "ci-prof-onboard-model/edgetam_encoder.py", repository.path))["build"]
    weights = {"image_encoder.weight": torch.zeros(2, 3, 1, 1), "memory.weight": torch.zeros(1)}
    torch.save({"model": weights}, repository.path / "checkpoints/edgetam.pt")
    with pytest.raises(RuntimeError, match="Missing key"):
        build()
    torch.save({"model": weights | {"image_encoder.bias": torch.ones(2)}}, repository.path / "checkpoints/edgetam.pt")
    model, inputs = build(size=4)
    assert model(*inputs)[0].equal(torch.ones(1, 2, 4, 4))
