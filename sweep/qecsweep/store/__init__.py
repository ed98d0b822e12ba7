"""A results folder: the ledger of shot ranges, the points they belong to, and the summary of both."""
