"""Publishing to GitHub, and reading what GitHub Actions says about the current run."""
