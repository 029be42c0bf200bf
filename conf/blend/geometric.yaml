method: geometric
