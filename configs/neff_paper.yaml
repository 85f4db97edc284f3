# NeFF with the published networks: about ten GPU hours a scene. Set --data.path to a scene.
model:
  class_path: lightning_bio.tasks.NeFFTask
  init_args:
    field: published
    learning_rate: 0.0005
    exposure: false
data:
  class_path: lightning_bio.data.SceneDataModule
  init_args:
    rays: 512
trainer:
  max_steps: 200000
  val_check_interval: 2500
