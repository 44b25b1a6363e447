"""One file for each stage, and what the stages share. They compute; `execution` runs them."""
