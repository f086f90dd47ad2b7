"""The sources' tables and figures."""
