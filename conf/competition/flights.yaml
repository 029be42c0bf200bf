# @package _global_
# Will a flight from New York arrive more than 15 minutes late? Trained on January to October
# 2013, submitted for November and December.
defaults:
  - override /cv: forward

competition:
  name: flights
  task: binary
  target: late
  id: id
  metric: auc
  time: scheduled_departure
  loader: competitions.flights.load
  drop: [flight, tailnum] # thousands of labels, which the trees would only memorise

features:
  calendar:
    step: features.calendar_parts
    args:
      column: scheduled_departure
      # No month or day: they identify past storms, and the test months lie outside their range.
      parts: [weekday, minute_of_day]

gbt:
  eta: 0.1
  num_round: 300
  early_stopping_rounds: 20
  max_depth: 5
  min_child_weight: 100
  subsample: 0.8
  colsample_bylevel: 0.7
