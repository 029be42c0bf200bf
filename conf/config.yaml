defaults:
  - schema # optional keys, from pipeline/settings/
  - _self_
  - preset: standard
  - model: null # the preset's
  - cv: auto
  - blend: auto
  - executor: local
  - competition: flights # last, so that a competition can replace what is above
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

command: run # or leaderboard, ablate, discover, tune, audit, replay, predict, init
data: real # or synthetic: a generated stand-in, where the competition has one
data_dir: null # data/<competition>
output_dir: null # a new folder under runs/<competition>/
runs_dir: runs
cache_dir: null # <runs_dir>/.cache
cache_gb: 10 # 0 turns the cache off
memory_gb: null # the machine's or container's; a side table over 5% of it is read in parts
run: null # a stored run's folder, for replay and predict
seed: 0
device: auto
without: [] # feature groups to leave out
optional: [] # feature groups that a preset leaves out if its main model does better without them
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
    dir: ${runs_dir}/.foldwise-sweep # for the files that sweepers write, and overwrite
    subdir: .
  job:
    chdir: false
  help:
    app_name: foldwise
    header: |
      Foldwise: from a folder of raw tables to a checked submission.

        foldwise                                   the bundled flights competition
        foldwise competition=otto data_dir=FOLDER  Kaggle's Otto files
        foldwise competition=auto data_dir=FOLDER  any competition, worked out from its files
        foldwise competition=NAME                  your own configs/competition/NAME.yaml
        foldwise preset=quick gbt.max_depth=8      override any key
        foldwise --multirun seed=0,1,2             one run for each value

      Other commands take the same keys:

        command=init data_dir=FOLDER               write a config for a new competition
        command=leaderboard                        rank the competition's runs
        command=ablate                             find out which feature groups help
        command=discover                           search for new features
        command=tune                               search a model's parameters
        command=audit                              look for leaks and drift
        command=replay run=FOLDER                  rerun a stored run, and compare
        command=predict run=FOLDER data_dir=NEW    score new files with a stored run
    footer: |
      Use --hydra-help for Hydra's own flags.
