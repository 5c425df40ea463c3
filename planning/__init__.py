"""What is pending, what fits and how long it takes. Nothing here changes anything."""
