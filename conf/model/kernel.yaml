# Kernel ridge regression, in a distance that it learns.
kernel:
  learner: kernel
  params:
    steps: 120
    batch_size: 256
    learning_rate: 0.15
    rotation: 0.15
    region_rows: 4000
    refit: false
