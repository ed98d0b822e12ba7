"""Every decoder: the models that it reads, the stages that it is built of, and the registry of names."""
