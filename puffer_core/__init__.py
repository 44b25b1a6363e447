"""Incremental fuzzy deduplication of a growing text corpus."""
