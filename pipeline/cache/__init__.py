"""The stage cache, and the fingerprints of data and code that make its keys."""
