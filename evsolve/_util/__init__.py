"""Arrays, text, files, parameter checks and the table writer."""
