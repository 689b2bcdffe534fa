"""The planner for kitchens."""
