"""The jobs of other tools, as those tools offer them: api-warehouse's profiles and dbSum's files."""
