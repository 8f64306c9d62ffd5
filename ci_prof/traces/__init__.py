"""Reading traces into one operator table, with no torch."""
