"""How fast a disk reads and writes, measured without the page cache."""
