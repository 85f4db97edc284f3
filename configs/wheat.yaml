# BioNet as published, on the CSIRO wheat dataset. Set --data.path.
model:
  class_path: lightning_bio.tasks.BioNetTask
  init_args:
    extent: [1, 1, 1]
    voxel_size: [0.008, 0.008, 0.025]
data:
  class_path: lightning_bio.data.WheatDataModule
  init_args:
    batch_size: 4
trainer:
  max_steps: 100000
  val_check_interval: 500
