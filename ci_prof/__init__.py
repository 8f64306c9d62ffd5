"""A pull-request performance check for on-device ML models."""

__version__ = "0.1.0"
