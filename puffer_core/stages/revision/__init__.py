"""Brings releases up to date with a manifest, after a withdrawal, a lost race or damage."""
