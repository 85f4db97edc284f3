# What `bio pretrain` runs: the settings that made the weights of forest.yaml.
model:
  class_path: lightning_bio.tasks.PretrainTask
data:
  class_path: lightning_bio.data.InventoryDataModule
trainer:
  max_epochs: 1 # every step has a forest of its own
  val_check_interval: 0.25
  gradient_clip_val: 1
  precision: 32
  log_every_n_steps: 25
