"""Makes one text of a row whose columns hold strings, lists of them or conversations.

`text` drives the kernels in `walk` over a `Tree` of the columns. `vocabulary` has the keys and roles that
they know.
"""
