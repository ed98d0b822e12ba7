"""Ray: starting it, its actors, decoder workers and metrics."""
