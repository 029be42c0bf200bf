defaults:
  - schema # optional keys, from pipeline/settings.py
  - _self_
  - model: gbt
  - cv: stratified
  - blend: auto
  - competition: flights # last, so that a competition can replace what is above
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

command: run # or leaderboard, ablate, tune, audit, replay, predict, init
data: real # or synthetic: a generated stand-in, where the competition has one
data_dir: null # data/<competition>
output_dir: null # a new folder under runs/<competition>/
runs_dir: runs
cache_dir: null # <runs_dir>/.cache
cache_gb: 10 # 0 turns the cache off
run: null # a stored run's folder, for replay and predict
seed: 0
device: auto
without: [] # feature groups to leave out
n_jobs: -1 # all cores

# The engine's parameters. Any of them can be set, listed here or not: gbt.max_depth=8
gbt:
  eta: 0.05
  num_round: 2000
  early_stopping_rounds: 50
  eval_metric: ${competition.metric}

hydra:
  # The pipeline writes its own run folder, so Hydra gets none.
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: runs
    subdir: .
  job:
    chdir: false
  help:
    app_name: foldwise
    header: |
      Foldwise: from a folder of raw tables to a checked submission.

        foldwise                                   the bundled flights competition
        foldwise competition=otto data_dir=FOLDER  Kaggle's Otto files
        foldwise competition=otto data=synthetic   a generated stand-in for them
        foldwise gbt.max_depth=8 cv.n_folds=3      override any key
        foldwise --multirun seed=0,1,2             one run for each value
        foldwise --config-dir DIR competition=NAME your own DIR/competition/NAME.yaml
    footer: |
      Use --hydra-help for Hydra's own flags.
