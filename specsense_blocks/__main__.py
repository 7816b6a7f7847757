from specsense_blocks.cli.main import main

if __name__ == "__main__":  # a survey's workers import this too
    main()
