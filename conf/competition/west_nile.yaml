# @package _global_
# West Nile Virus Prediction: is the virus in a trap's catch? Test is other years than train.
defaults:
  - override /cv: period

competition:
  name: west_nile
  task: binary
  target: WnvPresent
  id: Id
  metric: auc
  time: Date
  drop: [Address, Block, Street, Trap, AddressNumberAndStreet, AddressAccuracy]
  files: {sample: sampleSubmission.csv}
  kaggle: predict-west-nile-virus

# The sprayings are left out: they cover no test year.
tables:
  weather:
    read: {missing: [M, "-", T]}
    known: Date
    where: Station = 1 # O'Hare, the fuller record

features:
  season:
    step: derive
    args:
      columns:
        day_of_year: dayofyear(Date)
        # Infection builds up and dies down once a summer, which a linear model needs a square for.
        day_of_year_squared: pow(day_of_year - 213, 2)
  weather:
    step: aggregate
    args: {source: weather, by: null, statistics: {Tavg: mean, DewPoint: mean}, windows: [14d]}

gbt:
  eta: 0.03
  max_depth: 3
  min_child_weight: 5
  subsample: 0.8
  colsample_bylevel: 0.5

presets:
  standard:
    models: {linear: {like: linear}} # Four seasons are too few to weigh many members.
