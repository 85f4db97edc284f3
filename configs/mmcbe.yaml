# BioNet as published, on MMCBE cotton. Set --data.path.
model:
  class_path: lightning_bio.tasks.BioNetTask
  init_args:
    extent: [16, 4, 1.5]
    voxel_size: [0.08, 0.05, 0.075]
data:
  class_path: lightning_bio.data.MMCBEDataModule
  init_args:
    batch_size: 4
trainer:
  max_steps: 100000
  val_check_interval: 500
