"""Stratified sampling: shots with a fixed number of faults, weighted by the chance of that number."""
