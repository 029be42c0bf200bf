method: mean
