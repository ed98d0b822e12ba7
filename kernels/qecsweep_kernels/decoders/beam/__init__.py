"""A beam search that sums the chances of each class of errors, and the decoder `best` that rests on it."""
