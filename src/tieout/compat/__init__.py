"""What tieout offers in the form of other tools: etl-validate's flags, api-warehouse's functions and dbSum's files."""
