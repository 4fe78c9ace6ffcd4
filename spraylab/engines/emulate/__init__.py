"""Real packets over Mininet, on a dilated wall clock."""
