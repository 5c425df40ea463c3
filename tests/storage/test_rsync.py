import errno

import pytest

from storage.rsync import receiving_error


@pytest.mark.parametrize(
    ("said", "number"),
    [
        ('write failed on "/s/0-9.gz": No space left on device (28)', errno.ENOSPC),
        ('[receiver] write failed on "/s/0-9.gz": Input/output error (5)', errno.EIO),
        ('[receiver] mkstemp "/s/.0-9.gz.x" failed: Permission denied (13)', errno.EACCES),
        (
            '[generator] recv_generator: mkdir "/s/b" failed: Read-only file system (30)',
            errno.EROFS,
        ),
        ('[sender] read errors mapping "/l/0-9.gz": Input/output error (5)', None),
        ('[sender] send_files failed to open "/l/0-9.gz": Permission denied (13)', None),
        ("[sender] write error: Broken pipe (32)", None),
    ],
)
def test_the_stores_faults_are_told_from_the_sources(said, number):
    error = receiving_error(f"A banner\nrsync: {said}\nrsync error: error in file IO (code 11)\n")
    assert (error and error.errno) == number
