"""What was removed and why, and the corpus as training reads it. Nothing here commits to a corpus.

Each of `explain`, `report`, `labels`, `changes` and `dataset` has the module of its name, and `review` has
the lists of the Corpus page. They read fates through `ledger` or `rows`, and texts only through `texts`,
which withholds those that were erased.
"""
