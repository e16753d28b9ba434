"""Plain data that the other layers share. It imports nothing of theirs."""
