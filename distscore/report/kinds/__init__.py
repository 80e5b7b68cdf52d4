"""What to say and draw for each kind of result. Each module has a `finding`, in one sentence, and its `plots`."""
