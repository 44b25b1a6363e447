"""What the stored format says: manifests, records, removal lists and where each lies."""
