"""Reading the settings, and the registry of the names in them."""
