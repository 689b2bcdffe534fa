"""Reads and writes files of demonstrations. Nothing that a file names is imported or run."""
