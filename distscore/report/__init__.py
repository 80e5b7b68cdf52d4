"""Shows a result. Everything here works from the result Dataset alone."""
