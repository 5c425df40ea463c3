"""The two stored procedures that the map server's daily update calls."""

_CLOSURE = """
  DELETE link FROM ingest_chunk AS chunk
  STRAIGHT_JOIN domain_{objects} AS link
    ON link.domain_id = chunk.domain_id AND link.shard = partition_number
  LEFT JOIN {objects} AS item
    ON item.{kind}_id = link.{kind}_id AND item.shard = ORD(link.{kind}_id) >> 3
  WHERE item.{kind}_id IS NULL;

  -- UNION drops the rows that it has seen, which ends a loop of parents.
  INSERT INTO ingest_chunk_{objects}
  WITH RECURSIVE member AS (
    SELECT link.domain_id, item.{kind}_id AS id, item.parent_id FROM ingest_chunk AS chunk
    STRAIGHT_JOIN domain_{objects} AS link
      ON link.domain_id = chunk.domain_id AND link.shard = partition_number
    STRAIGHT_JOIN {objects} AS item
      ON item.{kind}_id = link.{kind}_id AND item.shard = ORD(link.{kind}_id) >> 3
    UNION
    SELECT member.domain_id, item.{kind}_id, item.parent_id FROM member
    JOIN {objects} AS item
      ON item.{kind}_id = member.parent_id AND item.shard = ORD(member.parent_id) >> 3
  )
  SELECT domain_id, GROUP_CONCAT(id ORDER BY id SEPARATOR '') FROM member GROUP BY domain_id;
"""

_CALC_DIRTY_DOMAINS = f"""
CREATE PROCEDURE calc_dirty_domains(
  IN partition_number INT, IN chunk_size INT, OUT processed_rows BIGINT)
SQL SECURITY INVOKER
BEGIN
  DECLARE isolation_before VARCHAR(32) DEFAULT @@SESSION.transaction_isolation;
  -- Without gap locks, the 32 calls cannot deadlock.
  SET SESSION transaction_isolation = 'READ-COMMITTED',
    group_concat_max_len = 4294967295, cte_max_recursion_depth = 4294967295;

  DROP TEMPORARY TABLE IF EXISTS ingest_chunk, ingest_chunk_certs, ingest_chunk_policies;
  CREATE TEMPORARY TABLE ingest_chunk (domain_id VARBINARY(32) PRIMARY KEY);
  CREATE TEMPORARY TABLE ingest_chunk_certs (domain_id VARBINARY(32) PRIMARY KEY, ids LONGBLOB);
  CREATE TEMPORARY TABLE ingest_chunk_policies LIKE ingest_chunk_certs;

  INSERT INTO ingest_chunk SELECT domain_id FROM dirty FORCE INDEX (dirty_coalesced)
  WHERE shard = partition_number AND coalesced = FALSE LIMIT chunk_size;
  SET processed_rows = ROW_COUNT();
  {_CLOSURE.format(objects="certs", kind="cert")}
  {_CLOSURE.format(objects="policies", kind="policy")}
  REPLACE INTO domain_payloads (domain_id, cert_ids, cert_ids_id, policy_ids, policy_ids_id)
  SELECT domain_id, c.ids, UNHEX(SHA2(c.ids, 256)), p.ids, UNHEX(SHA2(p.ids, 256))
  FROM ingest_chunk
  LEFT JOIN ingest_chunk_certs AS c USING (domain_id)
  LEFT JOIN ingest_chunk_policies AS p USING (domain_id);

  DELETE payload, domain FROM ingest_chunk AS chunk
  STRAIGHT_JOIN domain_payloads AS payload
    ON payload.domain_id = chunk.domain_id AND payload.shard = partition_number
  LEFT JOIN domains AS domain
    ON domain.domain_id = chunk.domain_id AND domain.shard = partition_number
  WHERE payload.cert_ids IS NULL AND payload.policy_ids IS NULL;

  UPDATE ingest_chunk AS chunk
  STRAIGHT_JOIN dirty ON dirty.domain_id = chunk.domain_id AND dirty.shard = partition_number
  SET dirty.coalesced = TRUE;

  DROP TEMPORARY TABLE ingest_chunk, ingest_chunk_certs, ingest_chunk_policies;
  SET SESSION transaction_isolation = isolation_before;
END
"""

_PRUNE_EXPIRED = """
CREATE PROCEDURE prune_expired(IN cut DATETIME)
SQL SECURITY INVOKER
BEGIN
  DECLARE latest_expiry, stamp DATETIME;

  -- The map server's update begins here. After it, a stopped wave's finished jobs do not hold.
  DELETE FROM ingest_pieces;

  DROP TEMPORARY TABLE IF EXISTS ingest_doomed, ingest_edges;
  CREATE TEMPORARY TABLE ingest_doomed (cert_id VARBINARY(32) PRIMARY KEY);
  CREATE TEMPORARY TABLE ingest_edges LIKE ingest_doomed;

  -- parent_id has no index, so each generation costs a scan. A loop of parents adds nothing new.
  INSERT INTO ingest_edges SELECT cert_id FROM certs WHERE expiration < cut;
  generations: LOOP
    INSERT IGNORE INTO ingest_doomed SELECT cert_id FROM ingest_edges;
    IF ROW_COUNT() = 0 THEN LEAVE generations; END IF;
    DELETE FROM ingest_edges;
    INSERT INTO ingest_edges SELECT certs.cert_id FROM certs
    STRAIGHT_JOIN ingest_doomed AS doomed ON doomed.cert_id = certs.parent_id;
  END LOOP;

  -- The ledger is stamped by the rule of `losses_in` in db/pruning.py.
  SELECT MAX(certs.expiration), MAX(IF(certs.expiration < cut AND issuer.cert_id IS NULL,
    certs.expiration + INTERVAL 1 SECOND, cut))
  INTO latest_expiry, stamp FROM ingest_doomed AS doomed
  STRAIGHT_JOIN certs ON certs.cert_id = doomed.cert_id AND certs.shard = ORD(doomed.cert_id) >> 3
  LEFT JOIN ingest_issuers AS issuer ON issuer.cert_id = doomed.cert_id;

  -- In this order, a call that is cut short is finished by the next one.
  UPDATE ingest_bundles SET pruned_at = stamp
  WHERE stamp IS NOT NULL AND (pruned_at IS NULL OR pruned_at < stamp)
    AND row_count > expired + rejected
    AND (earliest_expiry IS NULL OR earliest_expiry <= latest_expiry);
  INSERT INTO ingest_census (certs) SELECT -COUNT(*) FROM ingest_doomed HAVING COUNT(*) > 0;
  REPLACE INTO dirty (domain_id, coalesced)
  SELECT DISTINCT link.domain_id, FALSE
  FROM ingest_doomed JOIN domain_certs AS link USING (cert_id);
  DELETE link FROM ingest_doomed JOIN domain_certs AS link USING (cert_id);
  DELETE certs FROM ingest_doomed AS doomed
  STRAIGHT_JOIN certs ON certs.cert_id = doomed.cert_id AND certs.shard = ORD(doomed.cert_id) >> 3;

  DROP TEMPORARY TABLE ingest_doomed, ingest_edges;
END
"""

PROCEDURES = {"calc_dirty_domains": _CALC_DIRTY_DOMAINS, "prune_expired": _PRUNE_EXPIRED}
