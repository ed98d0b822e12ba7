"""Circuit generators and noise models."""
