"""Times every feature, each beside its floor or yardstick. `__main__` has the command."""
