# BioNet as published, on surfaces from `bio chain` or `bio extract --plots`. Set --data.path.
model:
  class_path: lightning_bio.tasks.BioNetTask
  init_args:
    extent: [16, 4, 1.5]
    voxel_size: [0.08, 0.05, 0.075]
    channels:
      - feature_0
      - feature_1
      - feature_2
      - feature_3
      - feature_4
      - feature_5
      - feature_6
      - feature_7
      - feature_8
      - feature_9
      - feature_10
      - feature_11
      - feature_12
      - feature_13
      - feature_14
      - feature_15
data:
  class_path: lightning_bio.data.CloudDataModule
  init_args:
    batch_size: 4
trainer:
  max_steps: 100000
  val_check_interval: 500
