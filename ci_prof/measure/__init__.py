"""Measuring one case on a target: probe each side, time them in turns, then trace them."""
