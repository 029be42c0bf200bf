# Worker processes, here or on a cluster. It needs the extra: pip install ".[dask]"
name: dask
address: null # a scheduler's, such as tcp://host:8786; null starts workers on this machine
workers: null # to start, one for each core by default; with an address, to wait for
threads: 1 # that each task may use
timeout: 30 # seconds to wait for the scheduler at that address, and for its workers
trials: 1 # TPE trials at once; only 1 gives the local executor's trials
