import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import stock_runner
from tests.support.cli import ci_prof

MODEL = "model_profiling/out_toy_cnn/artifacts/toy_cnn_xnnpack_fp16.pte"
RESULTS = "model_profiling/out_toy_cnn/runs/mac"
SME2 = "Note (XNNPACK): Using gemm microkernel 'xnn_pf32_gemm_minmax_ukernel_32x32__neonsme2'. (init, gemm-config.c:1)"
NEON = "Note (XNNPACK): Using gemm microkernel 'xnn_f32_gemm_minmax_ukernel_6x8__asm_aarch64_neonfma_ld128'."


@dataclass
class Workspace:
    """The kit's layout, with the runners in a checkout elsewhere."""

    folder: Path
    checkout: Path
    built: Path

    @property
    def results(self):
        return self.folder / RESULTS

    def experiment(self, name, build, release="1.4", logs="", **keys):
        stock_runner.install(self.built, self.checkout / "cmake-out" / build, release, logs)
        return {"name": name, "runner_path": f"executorch/cmake-out/{build}/executor_runner", **keys}

    def guides_pair(self):
        keys = {"mode": "timing", "runs": 10, "warmup": 1, "threads": [1]}
        on = self.experiment("mac_sme2_on", "mac-arm64", **keys)
        self.write(on, self.experiment("mac_sme2_off", "mac-arm64-sme2-off", "0.7", **keys))

    def write(self, *experiments, pairs=()):
        config = {
            "model": MODEL,
            "output_root": RESULTS,
            "experiments": experiments,
            "analysis": {"compare_pairs": pairs},
        }
        (self.folder / "model_profiling/configs/my.json").write_text(json.dumps(config, indent="\t"))

    def __call__(self, *arguments, code=0, env=(), **options):
        return ci_prof(
            *arguments, cwd=self.folder, env={"EXECUTORCH_DIR": str(self.checkout), **dict(env)}, code=code, **options
        )

    def run(self, *arguments, **options):
        return self("run", "--config", "model_profiling/configs/my.json", *arguments, **options)

    def read(self, name):
        return json.loads((self.results / name).read_text())


@pytest.fixture
def kit(executor_runner, models, tmp_path):
    folder = tmp_path / "the kit"
    (folder / "model_profiling/configs").mkdir(parents=True)
    (folder / MODEL).parent.mkdir(parents=True)
    shutil.copy(models / "fast.pte", folder / MODEL)
    return Workspace(folder, tmp_path / "executorch", executor_runner)
