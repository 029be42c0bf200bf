method: rank
