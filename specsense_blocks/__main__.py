from specsense_blocks.cli.main import main

main()
