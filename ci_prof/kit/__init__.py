"""The files of Arm's profiling kit: ours under its names, and its own as input."""
