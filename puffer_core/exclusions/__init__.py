"""What an exclusion catches: Arrow arrays and bytes in, NumPy arrays out. Nothing here knows of a corpus."""
