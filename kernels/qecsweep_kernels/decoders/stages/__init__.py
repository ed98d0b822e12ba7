"""What a stage is, and each way of composing stages."""
