method: weights
