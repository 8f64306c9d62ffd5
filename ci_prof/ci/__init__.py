"""The jobs of the GitHub workflows, each a few calls into the pipeline, and the workflows themselves."""
