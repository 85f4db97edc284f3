from lightning_bio.cli.main import main

main()
