# Add to any BioNet config to swap its encoder for PointNet: --config demo.yaml --config pointnet.yaml
model:
  init_args:
    encoder:
      class_path: lightning_bio.nn.encoders.PointNet
