"""What several test modules share: servers, sample tables and helpers."""
