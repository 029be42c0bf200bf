# Each of the last periods of `competition.time` is predicted from everything before it.
scheme: forward
n_folds: 4
period: month
refit: true # the fold models have not seen the latest rows
