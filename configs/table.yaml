# The most accurate model for a table of metrics. Set --data.path and --data.target.
model:
  class_path: lightning_bio.tasks.EnsembleTask
data:
  class_path: lightning_bio.data.TableDataModule
