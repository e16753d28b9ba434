"""The hunt for a false PASS. Each seed is a scene: a table, a faithful copy, and copies with one smallest fault."""
