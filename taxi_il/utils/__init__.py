"""Plumbing that knows no domain. `types` alone is the taxi's, at the path where multi-taxi keeps its own."""
