"""Here so that `from multi_taxi.utils.types import ...` needs only the package's name changed."""
