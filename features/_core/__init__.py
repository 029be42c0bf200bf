"""What all steps share: keys, times, arguments, limits and threads."""
