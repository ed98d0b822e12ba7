"""Which shots are counted, which are out with a worker, and when a point is done. It reads no clock."""
