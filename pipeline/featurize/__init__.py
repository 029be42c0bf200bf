"""The features stage: running the config's steps, inside each fold where needed."""
