from turnlane.cli.main import main

main(prog_name="turnlane")
