"""From data to fits, profiles and predictive belief functions."""
