from lightning_bio.cli.main import script

script()
