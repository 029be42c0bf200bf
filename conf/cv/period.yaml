# Each period of `competition.time` is predicted from all the others.
scheme: period
period: year
