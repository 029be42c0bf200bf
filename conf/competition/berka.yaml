# @package _global_
# The PKDD'99 bank: will a loan go bad, judging on the day that it is granted? There is no test set.
defaults:
  - override /cv: repeated

competition:
  name: berka
  task: binary
  target: bad
  id: loan_id
  metric: auc
  columns:
    bad: status IN ('B', 'D')
    date: strptime(date::TEXT, '%y%m%d')
  cutoff: date
  drop: [account_id, date]
  files: {train: loan.asc, test: null}

# The orders are left out: they have no date, and include the loans' own repayments.
tables:
  account:
    file: account.asc
    columns: {date: "strptime(date::TEXT, '%y%m%d')"}
    known: date
  trans:
    file: trans_subset.csv
    known: strptime(date::TEXT, '%y%m%d')
  disp: {file: disp.asc, static: true}
  client: {file: client.asc, static: true}
  district: {file: district.asc, static: true}

features:
  account:
    - {step: lookup, args: {source: account, by: account_id, columns: [date, district_id]}, hidden: true}
    - {step: derive, args: {columns: {account_age: "datediff('day', account_date, date)"}}}
  owner:
    - step: lookup
      args: {source: disp, by: account_id, columns: client_id, where: type = 'OWNER'}
      hidden: true
    - step: lookup
      args: {source: client, by: {disp_client_id: client_id}, columns: birth_number}
      hidden: true
    - step: derive
      args:
        columns:
          owner_age: year(date) - 1900 - client_birth_number::INT // 10000
          owner_is_woman: client_birth_number::INT // 100 % 100 > 50
    - {step: aggregate, args: {source: disp, by: account_id, statistics: {"*": count}}}
  district:
    step: lookup
    needs: account
    args: {source: district, by: {account_district_id: A1}, columns: [A4, A11, A12, A14]}
  balance:
    - step: aggregate
      args:
        source: trans
        by: account_id
        statistics: {balance: [min, mean, std], amount: [mean, max]}
        windows: [all, 90d]
    - step: derive
      args: {columns: {payments_to_balance: payments / trans_balance_mean}}

gbt:
  eta: 0.03
  max_depth: 3
  subsample: 0.8
  colsample_bylevel: 0.5

presets:
  standard:
    models: {linear: {like: linear}} # 76 bad loans are too few to weigh many members.
