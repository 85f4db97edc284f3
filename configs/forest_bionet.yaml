# Small BioNets for airborne LiDAR plots up to 64 m across. Set --data.path and --data.target.
model:
  class_path: lightning_bio.tasks.BioNetTask
  init_args:
    extent: [64, 64, 80]
    voxel_size: [2, 2, 2]
    rows: false
    channels: [intensity, first_return]
    widths: [16, 32]
    blocks: 1
    token_width: 32
    heads: 2
    layers: 1
    feedforward: 64
    hidden: [64]
    pool_volume: true
    members: 5
    linear_share: null
    learning_rate: 0.003
    weight_decay: 0.05
data:
  class_path: lightning_bio.data.CloudDataModule
  init_args:
    batch_size: 8
    val_fraction: 0 # each member is validated on the plots that it leaves out
trainer:
  max_epochs: 40
  check_val_every_n_epoch: 10
  log_every_n_steps: 10
