"""The release's number. It has its own module so that no part of the package need import the whole."""

__version__ = "0.3.0"
