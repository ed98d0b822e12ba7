"""Adding noise to circuits."""
