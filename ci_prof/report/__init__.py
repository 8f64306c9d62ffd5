"""Views of a comparison or a profile. They format, and never decide."""
