"""The stages in order, each from the files of a run folder to further files in it. The commands call these."""
