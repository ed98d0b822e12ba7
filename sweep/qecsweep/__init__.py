"""Exact multi-GPU noise sweeps for quantum error correction circuits."""
