"""The whole catalogue."""

from benchmarks.catalogue import evasive, exact, further_bad, further_harmless, harmless, slower, stale

ENTRIES = [
    *exact.ENTRIES,
    *evasive.ENTRIES,
    *slower.ENTRIES,
    *stale.ENTRIES,
    *further_bad.ENTRIES,
    *harmless.ENTRIES,
    *further_harmless.ENTRIES,
]
