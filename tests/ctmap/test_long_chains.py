from tests.support.logs import Model, ca, cert, write_log


def test_many_rows_of_one_name_below_a_chain_of_a_thousand(map_, tmp_path):
    issuer = ca("Issuer")
    first = cert("first.example"), issuer, *(ca(f"CA {number}") for number in range(1000))
    rows = [first, *((cert("popular.example", seed=number), issuer) for number in range(300))]
    map_.run(write_log(tmp_path / "source", rows))
    assert map_.fingerprint() == Model().run(rows).fingerprint()
