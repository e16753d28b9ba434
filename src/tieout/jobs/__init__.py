"""The jobs, as the command line and Python programs call them."""
