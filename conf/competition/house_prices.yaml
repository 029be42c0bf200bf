# @package _global_
# House Prices: the sale price of a house in Ames, Iowa, scored on its logarithm.
defaults:
  - override /cv: plain

competition:
  name: house_prices
  task: regression
  target: SalePrice
  id: Id
  metric: rmsle
  transform: log1p
  categorical: [MSSubClass]
  kaggle: house-prices-advanced-regression-techniques

features:
  grades:
    step: ordinal
    args:
      order: [NA, Po, Fa, TA, Gd, Ex]
      columns: [ExterQual, ExterCond, BsmtQual, BsmtCond, HeatingQC, KitchenQual, FireplaceQu, GarageQual, GarageCond]
  totals:
    step: derive
    args:
      columns:
        area: GrLivArea + coalesce(TotalBsmtSF, 0)
        finished_area: GrLivArea + coalesce(BsmtFinSF1 + BsmtFinSF2, 0)
        bathrooms: FullBath + HalfBath / 2 + coalesce(BsmtFullBath + BsmtHalfBath / 2, 0)
        porches: OpenPorchSF + EnclosedPorch + "3SsnPorch" + ScreenPorch + WoodDeckSF
        age: YrSold - YearBuilt
        years_since_remodel: YrSold - YearRemodAdd
  logarithms:
    step: log
    needs: totals
    args: {columns: [LotArea, GrLivArea, 1stFlrSF, area, finished_area]}

gbt:
  eta: 0.02
  num_round: 3000
  early_stopping_rounds: 100
  max_depth: 4
  subsample: 0.7
  colsample_bylevel: 0.15
