"""From a list of points to a ledger. The scheduler knows nothing of Ray, and reads no clock."""
