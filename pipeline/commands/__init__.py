"""One module for each value of `command=`."""
