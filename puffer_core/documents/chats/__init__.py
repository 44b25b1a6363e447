"""One text for a row whose columns hold strings, lists of them or conversations."""
