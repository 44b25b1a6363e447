"""What is stored about one release beside the index: its record, its removal lists and its files."""
