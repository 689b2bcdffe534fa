"""The commands. Installed as the package `taxi_il_cli`."""
