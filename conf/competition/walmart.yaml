# @package _global_
# Walmart Store Sales Forecasting: 39 weeks of sales for each department of each store.
defaults:
  - override /cv: origin

competition:
  name: walmart
  task: regression
  target: Weekly_Sales
  id: Id
  id_parts: [Store, Dept, Date]
  metric: mae
  time: Date
  columns: {weight: 1 + 4 * IsHoliday::INT}
  weight: weight
  baseline: seasonal
  files: {sample: sampleSubmission.csv}
  kaggle: walmart-recruiting-store-sales-forecasting

# The fold begins a year before test does, so that it too holds Thanksgiving and Christmas.
cv: {origin: "2011-10-28", horizon: 39w, stride: 13w, n_origins: 4}

tables:
  stores: {static: true}

features:
  seasonal: # the same week a year ago, or else the recent level
    - step: lag
      prefix: ""
      args: {source: history, by: [Store, Dept], columns: Weekly_Sales, lags: [51w, 52w, 53w]}
      hidden: true
    - step: aggregate
      prefix: ""
      args: {source: history, by: [Store, Dept], statistics: {Weekly_Sales: median}, windows: [4w, 13w, 52w]}
      hidden: true
    - step: derive
      args:
        columns:
          seasonal: coalesce(Weekly_Sales_lag_52w, Weekly_Sales_median_13w, Weekly_Sales_median_52w, 0)
          week_before: Weekly_Sales_lag_53w - seasonal
          week_after: Weekly_Sales_lag_51w - seasonal
          last_month: Weekly_Sales_median_4w - seasonal
          last_quarter: Weekly_Sales_median_13w - seasonal
          last_year: Weekly_Sales_median_52w - seasonal
  growth: # the weeks before the origin, against the same weeks a year earlier
    - step: aggregate
      prefix: ""
      args: {source: history, by: [Store, Dept], statistics: {Weekly_Sales: mean}, windows: [4w, 13w]}
      hidden: true
    - step: aggregate
      prefix: ""
      args: {source: history, by: [Store, Dept], statistics: {Weekly_Sales: mean}, windows: [4w, 13w], offset: 52w}
      hidden: true
    - step: derive
      needs: seasonal
      args:
        columns:
          month_growth: Weekly_Sales_mean_4w - Weekly_Sales_mean_4w_offset_52w
          quarter_growth: Weekly_Sales_mean_13w - Weekly_Sales_mean_13w_offset_52w
          scaled_growth: seasonal * quarter_growth / (abs(Weekly_Sales_mean_13w_offset_52w) + 500)
  horizon:
    step: derive
    args: {columns: {weeks_ahead: "datediff('week', _origin, Date)"}}
  store:
    step: lookup
    args: {source: stores, by: Store}

gbt:
  objective: reg:absoluteerror
  eta: 0.1
  num_round: 150
  early_stopping_rounds: null
  max_depth: 7
  min_child_weight: 50
  colsample_bylevel: 0.7
