"""Finds a benchmark's items inside documents. docs/passages-method.md gives the exact method."""
