"""From a config to a run: its domain, its folder, and where each setting comes from."""
