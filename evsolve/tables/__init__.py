"""Reading files, encoding columns, and the built-in examples.

Import from the modules themselves: this file loads nothing, so that the command line starts at once.
"""
