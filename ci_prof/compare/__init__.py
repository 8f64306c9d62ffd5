"""Statistics, gates and attribution: pure functions from a plan and its results to a comparison."""
