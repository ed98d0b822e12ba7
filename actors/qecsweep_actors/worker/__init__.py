"""What a worker does, with Ray or without it."""
