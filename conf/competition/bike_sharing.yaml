# @package _global_
# Bike Sharing Demand: rentals in each hour. Train is days 1 to 19 of each month, and test the rest.
defaults:
  - override /cv: column

competition:
  name: bike_sharing
  task: regression
  target: count
  id: datetime
  metric: rmsle
  transform: log1p
  columns: {start: "datetime::TIMESTAMP"}
  time: start
  files: {sample: sampleSubmission.csv}
  kaggle: bike-sharing-demand
  solution: competitions.bike_sharing.true_counts

# Each fold is a run of days in every month, as test is.
cv: {column: (day(start) - 1) // 5, refit: true}

features:
  calendar:
    step: calendar_parts
    # No day of the month: test's lie outside train's.
    args: {column: start, parts: [year, weekday, hour]}
  recent_weather: # the hour's own weather is given, and so is that of the hours before
    step: aggregate
    prefix: ""
    args: {source: main, by: null, statistics: {weather: mean, temp: mean, humidity: mean}, windows: [3h, 24h]}

gbt:
  eta: 0.03
  num_round: 3000
  max_depth: 6
  min_child_weight: 10
  subsample: 0.8
  colsample_bylevel: 0.6
