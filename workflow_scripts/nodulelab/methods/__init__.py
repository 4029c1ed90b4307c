"""What all settings and methods have in common. Nothing here imports a numerical library."""
