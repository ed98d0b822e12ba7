"""From a config to its grid, and to the circuit and settings of each point."""
