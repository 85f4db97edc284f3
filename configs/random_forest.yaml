# A random forest on plot metrics; any scikit-learn regressor can take its place.
# It needs the sklearn extra. Set --data.path and --data.target.
model:
  class_path: lightning_bio.tasks.ScikitLearnTask
  init_args:
    estimator:
      class_path: sklearn.ensemble.RandomForestRegressor
      init_args:
        n_estimators: 500
        max_features: 0.33
data:
  class_path: lightning_bio.data.TableDataModule
