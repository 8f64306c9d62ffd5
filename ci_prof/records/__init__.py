"""The frozen records that stages hand to each other, and their versioned JSON.

Stored files must open in every later release: a new field needs a default, and no field changes its meaning.
"""
