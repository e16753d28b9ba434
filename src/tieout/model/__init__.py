"""Plain data and errors, which every other package may import: types, options, facts and results."""

VERSION = "0.1.0"
