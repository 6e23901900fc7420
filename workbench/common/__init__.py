"""What every layer uses: errors, text, arrays, progress and threads."""
