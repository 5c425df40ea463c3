"""The MySQL server as a program: installing it, starting a private one, finding its process."""
