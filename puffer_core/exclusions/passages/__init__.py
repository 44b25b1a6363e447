"""Finds a benchmark's items inside documents. docs/passages-method.md defines the method and its terms.

`letters` and `words` turn any text into grams. `reading` and `index` build a benchmark's index, whose arrays
`items` describes. `scan` searches documents with it.
"""
