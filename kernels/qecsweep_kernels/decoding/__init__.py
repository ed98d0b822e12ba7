"""Records to counts through a decoder: error models, CPU decoders, and what spares them work."""
