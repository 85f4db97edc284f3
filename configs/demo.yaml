# A small BioNet on a simulated cotton trial. It needs no download.
model:
  class_path: lightning_bio.tasks.BioNetTask
  init_args:
    extent: [2.56, 2.56, 1.6]
    voxel_size: [0.08, 0.08, 0.1]
    channels: [intensity]
    widths: [16, 32, 64]
    blocks: 1
    token_width: 64
    heads: 4
    layers: 1
    feedforward: 128
    hidden: [64]
    pool_volume: true
    linear_share: 0.5
    learning_rate: 0.002
data:
  class_path: lightning_bio.data.DemoDataModule
  init_args:
    batch_size: 8
trainer:
  max_steps: 600
  val_check_interval: 100
  log_every_n_steps: 10
