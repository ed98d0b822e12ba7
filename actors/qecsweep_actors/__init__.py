"""Ray: cluster start-up, sampling actors, decoder workers and metrics."""

__version__ = "0.1.0"
