"""Overcooked: cooks carry ingredients to pots, and soups to a hatch."""
