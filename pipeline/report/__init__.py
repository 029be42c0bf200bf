"""Self-contained pages, their charts, and tables for people and spreadsheets."""
