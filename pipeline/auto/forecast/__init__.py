"""Series that test carries on: their origins, and features of their past."""
