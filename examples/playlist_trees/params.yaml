# Outcome, effect and assignment trees on `liftgate simulate playlists`, for `liftgate compare`.
data:
  path: data/raw/playlists.parquet
  treatment: arm
  control: current
  outcome: y
  features: [plan, country, age_band, tenure, device]
  shares: {current: 0.8668, fresh: 0.0444, familiar: 0.0444, diverse: 0.0444}
compare:
  folds: 10
  methods:
    - {name: outcome tree, method: two_model, base: tree}
    - {name: effect tree, method: transformed_outcome, base: tree}
    - {name: assignment tree, method: weighted_classifier, base: tree}
    - {name: four rules, method: policy_tree}
