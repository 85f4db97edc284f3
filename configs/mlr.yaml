# galicia.yaml without the autoencoder: MLR with M5 selection. Set --data.path and --data.target.
model:
  class_path: lightning_bio.tasks.AutoencoderMLRTask
  init_args:
    autoencoder: false
data:
  class_path: lightning_bio.data.GalicianDataModule
