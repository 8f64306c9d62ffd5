"""`ci_prof tune`: tries what can be done to a model without touching its code, and proves the best of it."""
