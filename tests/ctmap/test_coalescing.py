import random
import resource

import numpy as np
import pytest

from ctmap.coalesce import Lineages, Links, coalesce
from ctmap.ids import NO_ID, id_array


def lineages_of(parents):
    return Lineages(lambda ids: {id_: parents[id_] for id_ in ids if id_ in parents})


def lineage(id_, parents):
    found = set()
    while id_ in parents and id_ not in found:
        found.add(id_)
        id_ = parents[id_]
    return found


@pytest.mark.parametrize("seed", range(20))
def test_any_links_give_their_certificates_and_stored_ancestors(seed):
    rng = random.Random(seed)
    ids = [(rng.choice([b"", bytes(31)]) + rng.randbytes(31) + b"\1")[-32:] for _ in range(40)]
    parents = {id_: rng.choice([*ids, *[NO_ID] * 9]) for id_ in ids[:30]}
    links = [(rng.randrange(12), rng.choice(ids[:30])) for _ in range(rng.randrange(40))]
    held = [sorted(set(rng.sample(ids, rng.randrange(4)))) for _ in range(rng.choice([0, 12]))]
    right = [set(each) for each in held] or [set() for _ in range(12)]
    for domain, id_ in links:
        right[domain] |= lineage(id_, parents)
    domains = np.array([domain for domain, _ in links], np.intp)
    certs = [id_ for _, id_ in links]
    given, known = (
        Links(domains, id_array(certs), id_array(map(parents.get, certs))),
        lineages_of(parents),
    )
    found = coalesce(12, given, known, [b"".join(each) for each in held])
    assert found == [b"".join(sorted(each)) for each in right]
    assert [set(known.parents_from([id_])) for id_ in ids] == [lineage(id_, parents) for id_ in ids]


def test_a_long_chain_is_not_expanded_for_each_link():
    rng = random.Random(1)
    chain, leaves = ([rng.randbytes(32) for _ in range(count)] for count in (5000, 30_000))
    parents = dict(zip(chain, [*chain[1:], NO_ID], strict=True))
    links = Links(np.zeros(30_000, np.intp), id_array(leaves), id_array(chain * 6))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert coalesce(1, links, lineages_of(parents)) == [b"".join(sorted(chain + leaves))]
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000  # kB; not 2.4 GB
