"""From a list of points to a ledger."""
