# NeFF with the fast field. Set --data.path to a scene.
model:
  class_path: lightning_bio.tasks.NeFFTask
data:
  class_path: lightning_bio.data.SceneDataModule
trainer:
  max_steps: 1000
  val_check_interval: 250
  check_val_every_n_epoch: null
  log_every_n_steps: 20
