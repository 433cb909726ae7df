"""What the scripts in steps/ share."""
