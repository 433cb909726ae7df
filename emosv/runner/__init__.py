"""What run.sh keeps out of sight: stages, stamps and locks."""
