"""From names of policies to their comparison, their curves' baselines and their speed."""
