"""Error-reject curves over random training sets."""
