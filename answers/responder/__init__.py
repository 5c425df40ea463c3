"""`ingest respond`: F-PKI's four endpoints, with each answer checked before it is sent.

`supervisor` runs one `worker` for each core. In a worker, a request goes from `connections` to
`routes`, and on to `proofs`, `documents` or `heads`.
"""
