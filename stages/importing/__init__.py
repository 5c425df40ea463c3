"""The import: a wave's stages write InnoDB's files, where those beside this package send SQL.

`certs`, `domains` and `domain_certs` are exchanged a partition at a time. `domain_payloads` and
`tree` are built whole, and stay aside until the switch.
"""

from stages.importing.partitions import clean_up

__all__ = ["clean_up"]
