"""The shipped policies, one folder each."""
