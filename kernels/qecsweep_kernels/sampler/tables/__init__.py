"""The flat arrays that both back ends read. gpu/tables.cuh declares the same fields in the same order."""
