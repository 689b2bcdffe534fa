"""Playing policies on fixed starts, and comparing them."""
