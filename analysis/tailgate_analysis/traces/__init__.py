"""Single requests: finding them, and their waterfalls."""
