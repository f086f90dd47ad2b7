"""Formulas. formulaic parses them and supplies the transforms; nothing in them is run as code."""
