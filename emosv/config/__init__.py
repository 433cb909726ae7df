"""Reading the settings, and the recipe's files."""
