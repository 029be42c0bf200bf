# A multilayer perceptron, trained for a fixed number of epochs.
neural_net:
  learner: network
  params:
    layers: [256, 128]
    dropout: 0.2
    input_dropout: 0.05
    epochs: 15
    batch_size: 256
    learning_rate: 0.004
    weight_decay: 0.05
