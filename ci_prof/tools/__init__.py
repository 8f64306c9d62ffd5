"""The programs that ci_prof drives: found on this machine, or fetched into its cache."""
