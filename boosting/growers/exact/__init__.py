"""Trees on presorted columns: the `exact` and `local` methods, and single decision trees."""
