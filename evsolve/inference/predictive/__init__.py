"""From the possibilities of a row to its masses."""
