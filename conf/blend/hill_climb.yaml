method: hill_climb
