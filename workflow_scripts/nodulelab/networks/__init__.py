"""Network architectures and their one trainer."""
