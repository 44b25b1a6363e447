"""Decides which rows an exclusion catches.

`gate` is the way in. It asks `lists` about ids, values and domains, `passages` about benchmarks, and the
index about copies.
"""
