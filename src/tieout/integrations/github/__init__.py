"""The GitHub Action. action.yml installs tieout and runs this package, with its inputs in the environment."""
