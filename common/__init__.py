"""What any program needs: errors for the user, text, whole files and child processes."""
