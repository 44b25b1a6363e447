"""One file for each stage, what the stages share, and what runs them."""
