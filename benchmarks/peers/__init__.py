"""PUFFER beside other libraries. Each contender returns its seconds and the documents that it kept."""
