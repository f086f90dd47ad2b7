"""Each kind of source as cells of text or numbers."""
