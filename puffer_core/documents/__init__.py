"""Reads and writes users' files: `discover` finds them and `files` opens them.

Start at `base.DocumentFile`, which each format's folder implements. A record is a row as its file stores it,
with all that it takes to write it back. A document is the text, id and score extracted from a record.
"""
