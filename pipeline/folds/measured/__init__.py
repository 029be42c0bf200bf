"""Folds by measurement: validation rows should stand to their training rows as test does to train.

Rules only propose: `keys` and `times` what may set test apart, and `proposals` the schemes that
would then mirror it. `shift` measures each on a `sample`, and `choice` takes the closest.
"""
