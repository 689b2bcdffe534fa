"""The interfaces between domains, policies and everything else."""
