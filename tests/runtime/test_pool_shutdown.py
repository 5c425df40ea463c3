import os
import threading

from runtime.pool import LocalPool


def test_shutdown_does_not_wait_for_the_rest_of_a_result():
    pool = LocalPool(1)
    assert pool.submit(abs, -1).result() == 1
    # As a worker leaves it that ends between a result's length and its bytes.
    os.write(pool._result_queue._writer.fileno(), (100_000).to_bytes(4))
    closing = threading.Thread(target=pool.shutdown, daemon=True)
    closing.start()
    closing.join(60)
    assert not closing.is_alive()
