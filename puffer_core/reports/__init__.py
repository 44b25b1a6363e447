"""What was removed and why. Nothing here writes to a corpus."""
