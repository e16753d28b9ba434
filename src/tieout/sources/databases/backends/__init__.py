"""A module for each database, which holds all that tieout knows of it. `registry.Backend` says what one has."""
