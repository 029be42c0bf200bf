"""The learners. `learner: NAME` is the class `LEARNER` in the module or package of that name."""
