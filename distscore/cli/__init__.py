"""The commands. Each parses, calls and prints, and imports the rest of the package only when it runs."""
