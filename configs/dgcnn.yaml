# Add to any BioNet config to swap its encoder for DGCNN: --config demo.yaml --config dgcnn.yaml
model:
  init_args:
    encoder:
      class_path: lightning_bio.nn.encoders.DGCNN
