"""Where cases come from: `arrays`, in stores or in memory, and `tables`. `source` says what each must provide."""
