"""Commands that measure ci_prof itself. Run each alone, as `python -m benchmarks.NAME`."""
