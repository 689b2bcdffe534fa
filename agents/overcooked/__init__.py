"""The network and the settings for kitchens."""
