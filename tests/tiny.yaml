model:
  init_args:
    voxel_size: [0.16, 0.16, 0.16]
    widths: [16, 16]
    token_width: 16
    feedforward: 16
    hidden: [16]
    linear_share: 0
    learning_rate: 0.005
data:
  init_args:
    batch_size: 5
trainer:
  accelerator: cpu
  precision: 32
  max_steps: 12
  val_check_interval: 6
  log_every_n_steps: 3
wandb:
  mode: disabled
