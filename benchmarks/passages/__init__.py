"""The passage scan: what it finds, what it wrongly holds out, and what it costs."""
