"""A sweep as a Slurm job."""
