"""New rows for a stored run: its own tables found again, with the new rows after them."""
