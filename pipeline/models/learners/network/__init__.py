"""A multilayer perceptron as a learner."""
