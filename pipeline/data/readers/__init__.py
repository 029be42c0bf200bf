"""Reading data files into data frames of numbers, times and text."""
