# Autoencoder + MLR as published, on FUSION's 48 metrics. Set --data.path and --data.target.
model:
  class_path: lightning_bio.tasks.AutoencoderMLRTask
  init_args:
    scaling: standardise
    output: code
data:
  class_path: lightning_bio.data.GalicianDataModule
