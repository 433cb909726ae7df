"""What users store: packed models and speakers files."""
