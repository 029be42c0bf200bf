# @package _global_
# Any competition: pipeline/auto works the rest out from the files in data_dir. See docs/auto.md.
competition:
  name: auto
