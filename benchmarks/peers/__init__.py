"""PUFFER beside other libraries and baselines.

A contender takes a folder to write in and its input, and returns the `Timing` of an `Outcome`.
"""
