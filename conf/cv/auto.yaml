# The scheme whose validation rows stand to their training rows as test stands to train.
scheme: auto
