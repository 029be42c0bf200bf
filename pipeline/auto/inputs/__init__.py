"""What auto finds in a folder: the files, the id, the target and the metric."""
