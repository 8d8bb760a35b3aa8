"""One file for each subject. Its `run` takes a `Session`, and mixes right requests with wrong ones."""
