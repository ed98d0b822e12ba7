"""Ray: cluster start-up, sampling actors, decoder workers and metrics."""
