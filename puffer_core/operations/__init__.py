"""What can be done to a corpus, each from start to finish. They put the stages together."""
