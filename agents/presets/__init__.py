"""Tuned settings, a TOML file for each domain. `agents/experiment/presets.py` reads them."""
