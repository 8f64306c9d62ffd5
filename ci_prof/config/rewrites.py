"""The names of the graph rewrites that a model's `rewrites` may list."""

from ci_prof.sections.values import OneOrMore, Text

Rewrites = OneOrMore[Text]
