# @package _global_
# Will a flight from New York arrive more than 15 minutes late, judging two hours before it is due
# to leave? Trained on January to October 2013, submitted for November and December.
defaults:
  - override /cv: forward

competition:
  name: flights
  task: binary
  target: late
  id: id
  metric: auc
  time: scheduled_departure
  cutoff: scheduled_departure - INTERVAL 2 HOUR
  loader: competitions.flights.load
  drop: [flight, tailnum] # thousands of labels, which the trees would only memorise

tables:
  airlines: {static: true}
  airports: {static: true}
  planes: {static: true}
  weather:
    known: time_hour + INTERVAL 1 HOUR # an hour's record is complete when the hour is over
  departed:
    file: flights
    known: scheduled_departure + to_minutes(dep_delay::INT) # a delay is known once it has ended
  landed:
    file: flights
    # No flight is scheduled to take longer than 140 minutes, and one more for every 7 miles.
    known: scheduled_departure + to_minutes(140 + distance // 7 + arr_delay::INT)
  due:
    file: schedule
    known: scheduled_departure

features:
  calendar:
    step: calendar_parts
    # No month or day: they identify past storms, and the test months lie outside their range.
    args: {column: scheduled_departure, parts: [weekday, minute_of_day]}
  aircraft:
    - {step: lookup, args: {source: planes, by: tailnum, columns: [year, seats]}}
    - {step: lookup, args: {source: airlines, by: carrier, columns: name}, hidden: true}
    - step: derive
      args: {columns: {is_regional: "regexp_matches(airlines_name, 'Express|Endeavor|Envoy|Mesa|SkyWest')"}}
  destination:
    step: lookup
    args: {source: airports, by: {dest: faa}, columns: [lat, lon]}
  weather:
    step: as_of
    args:
      source: weather
      by: origin
      columns: [humid, wind_speed, precip, pressure, visib]
      tolerance: 6h
  airport_delays:
    - step: aggregate
      prefix: origin_
      args: {source: departed, by: origin, statistics: {dep_delay: mean, dep_delay > 15: mean}, windows: [1h, 4h]}
    - step: aggregate
      prefix: city_
      args: {source: departed, by: null, statistics: {dep_delay: mean, dep_delay > 15: mean}, windows: [1h, 24h]}
  backlog: # flights that were due to leave, less those that did
    - {step: aggregate, args: {source: due, by: origin, statistics: {"*": count}, windows: 6h}, hidden: true}
    - {step: aggregate, args: {source: departed, by: origin, statistics: {"*": count}, windows: 6h}, hidden: true}
    - {step: derive, args: {columns: {backlog: due_count_6h - departed_count_6h}}}
  carrier_delays:
    - step: aggregate
      prefix: carrier_
      args: {source: departed, by: [carrier, origin], statistics: {dep_delay: ewm}, half_lives: [1h, 12h]}
    - step: aggregate
      prefix: carrier_
      args: {source: landed, by: carrier, statistics: {arr_delay - dep_delay: ewm}, half_lives: 2d}
  route_delays:
    - step: aggregate
      prefix: dest_
      args: {source: departed, by: dest, statistics: {dep_delay: ewm}, half_lives: 2h}
    - step: aggregate
      prefix: dest_
      args: {source: landed, by: dest, statistics: {arr_delay - dep_delay: ewm}, half_lives: 12h}
    - step: aggregate
      prefix: flight_
      args: {source: landed, by: [carrier, flight], statistics: {arr_delay > 15: ewm, arr_delay - dep_delay: ewm}, half_lives: 14d}
  aircraft_delays:
    step: as_of
    prefix: aircraft_
    args: {source: departed, by: tailnum, columns: [dep_delay, distance], tolerance: 24h, age: true}

gbt:
  eta: 0.1
  num_round: 300
  early_stopping_rounds: 20
  max_depth: 6
  min_child_weight: 100
  subsample: 0.8
  colsample_bylevel: 0.5

presets:
  standard:
    work: 0 # `gbt` alone, so that the first run is quick
