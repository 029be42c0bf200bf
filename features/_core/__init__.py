"""What all steps share: keys, times, arguments, results and threads."""
