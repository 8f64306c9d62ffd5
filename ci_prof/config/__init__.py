"""ci_prof.yaml: its types, its reader, and the cases and gates that it describes."""
