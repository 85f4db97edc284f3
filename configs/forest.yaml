# The pretrained model, for airborne forest plots of any size. Set --data.path and --data.target.
model:
  class_path: lightning_bio.tasks.ForestTask
data:
  class_path: lightning_bio.data.CloudDataModule
  init_args:
    val_fraction: 0 # its intervals come from cross-validation within the training plots
