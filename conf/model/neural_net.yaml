# An ensemble of multilayer perceptrons, which finds its own length of training.
neural_net:
  learner: network
  params:
    layers: [80, 80, 80]
    activation: gelu # or relu
    embedding: 4 # the length of a column's learnt vector; 0 for none
    bins: 48
    dropout: 0.1
    input_dropout: 0.0
    epochs: null # as many as held-out training rows gain from
    members: null # as many as the effort pays for; one if epochs are stated
    effort: 1.0
    batch_size: null # it grows with the rows
    optimizer: soap # or adam
    learning_rate: 0.01
    weight_decay: 0.12
