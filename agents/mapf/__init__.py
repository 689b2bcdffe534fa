"""The network, the shield and the settings for path finding."""
