# NeFF with the fast field. Set --data.path to a scene.
model:
  class_path: lightning_bio.tasks.NeFFTask
data:
  class_path: lightning_bio.data.SceneDataModule
trainer:
  max_steps: 600
  val_check_interval: 200
  log_every_n_steps: 20
