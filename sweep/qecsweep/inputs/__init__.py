"""What a user types or saves, as checked values, and the words for what is wrong with it."""
