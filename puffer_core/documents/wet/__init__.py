"""Common Crawl's WET."""
