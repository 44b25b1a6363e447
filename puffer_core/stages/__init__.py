"""The stages of ingest, withdrawal and upkeep, and what runs them."""
