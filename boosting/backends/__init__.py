"""Where the rounds are made: on this machine's threads, on its GPU, or on a cluster."""
