"""The fewest faults that flip an observable and no detector."""
