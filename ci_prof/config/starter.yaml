# `ci_prof schema` prints every key. Paths are relative to this file.
models:
  example: zoo:toy_cnn  # A bundled model; put yours in its place.

  # A function that returns (module, example_inputs):
  # encoder:
  #   source: my_app.models:build_encoder
  #   precision: [fp32, int8]
  #   files: [weights/encoder.pt]  # What it reads that git does not hold.
  #   samples: data/held_out  # Real inputs, one .npz file each, to check accuracy on.
  #   accuracy: cosine  # Or top1, for a classifier.

  # Or the script that writes the file you ship:
  # detector:
  #   command: python export.py --output "$CI_PROF_OUTPUT/detector.pte"

  # Or a .pte that is in git:
  # classifier:
  #   pte: models/classifier.pte

# Installs what the models import besides torch, for each side:
# setup: pip install -r requirements.txt

targets:
  emulated: {kind: qemu}  # Kernels and instruction counts, on any x86 Linux machine.
  # phone: {kind: adb, runs-on: [self-hosted, android, sme2]}

suites:
  pull-request:
    ignore-paths: ["**/*.md", "docs/**"]

gates:
  latency: 2%
  instructions: 1%
  size: 5%

# To watch the verdicts for a while before they can fail a pull request:
# report_only: true
