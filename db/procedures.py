"""The two stored procedures that the map server's daily update calls.

They refuse while we work, and the map server then skips that update. They also record that an
update has begun, in `ingest_updates`: see `db.updates`.
"""

SIGNATURE = "ct-ingest 3"
# TRUNCATE gives a table a new file.
DIRTY_FILE = (
    "SELECT MAX(file_id) FROM information_schema.files "
    "WHERE tablespace_name = CONCAT(DATABASE(), '/dirty#p#p0')"
)
_MAP = "LEFT(SHA2(DATABASE(), 256), 40)"
_RUN_LOCK = f"CONCAT('ct-ingest-', {_MAP})"  # as `db.lock` names it
PRUNING_LOCK = f"CONCAT('ct-ingest-prune-', {_MAP})"

_BUSY = "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'ct-ingest is working on this map'"
# Not with MySQL's JSON functions: they refuse a folder name that is not UTF-8.
_REFUSE_IF_THE_JOURNAL_SAYS_SO = """
  SELECT MAX(SUBSTRING_INDEX(SUBSTRING_INDEX(state, '"refusal": "', -1), '"', 1)) INTO refusal
  FROM ingest_state WHERE LOCATE('"refusal": "', state);
  IF refusal IS NOT NULL THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = refusal; END IF;
"""
# READ COMMITTED takes no lock on a gap, or on a row that is only read.
_PREAMBLE = f"""
  DECLARE refusal VARCHAR(128) CHARACTER SET utf8mb4;
  DECLARE isolation_before VARCHAR(32) DEFAULT @@SESSION.transaction_isolation;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
    ROLLBACK;
    DO RELEASE_LOCK({_RUN_LOCK}), RELEASE_LOCK({PRUNING_LOCK});
    SET SESSION transaction_isolation = isolation_before;
    RESIGNAL;
  END;
  SET SESSION transaction_isolation = 'READ-COMMITTED';
  COMMIT;
"""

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
SQL SECURITY INVOKER COMMENT '{SIGNATURE}'
BEGIN
  DECLARE has_coalesced BOOLEAN;  -- NULL until an update has begun
  {_PREAMBLE}
  {_REFUSE_IF_THE_JOURNAL_SAYS_SO}
  -- An update that has begun may end, unless we have taken over: `verify` only reads.
  SELECT MAX(coalesced) INTO has_coalesced FROM ingest_updates;
  IF has_coalesced IS NULL AND IS_USED_LOCK({_RUN_LOCK}) THEN {_BUSY}; END IF;
  IF has_coalesced IS NOT TRUE THEN
    INSERT INTO ingest_updates VALUES (1, TRUE, NULL) ON DUPLICATE KEY UPDATE coalesced = TRUE;
    COMMIT;
  END IF;
  SET SESSION group_concat_max_len = 4294967295, cte_max_recursion_depth = 4294967295;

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

_PRUNE_EXPIRED = f"""
CREATE PROCEDURE prune_expired(IN cut DATETIME)
SQL SECURITY INVOKER COMMENT '{SIGNATURE}'
BEGIN
  DECLARE latest_expiry DATETIME;
  DECLARE file_of_dirty BIGINT;
  {_PREAMBLE}
  BEGIN
    DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;  -- it takes the PROCESS privilege
    {DIRTY_FILE} INTO file_of_dirty;
  END;

  -- The map server's update begins here. The lock makes a run either refuse it or see it.
  IF NOT GET_LOCK({_RUN_LOCK}, 0) THEN {_BUSY}; END IF;
  {_REFUSE_IF_THE_JOURNAL_SAYS_SO}
  REPLACE INTO ingest_updates VALUES (1, FALSE, file_of_dirty);
  COMMIT;
  DO GET_LOCK({PRUNING_LOCK}, 0), RELEASE_LOCK({_RUN_LOCK});

  -- The map server passes its local time, which east of UTC would take live certificates.
  IF cut BETWEEN UTC_TIMESTAMP() AND UTC_TIMESTAMP() + INTERVAL 15 HOUR THEN
    SET cut = UTC_TIMESTAMP();
  END IF;

  SET SESSION cte_max_recursion_depth = 4294967295;
  DROP TEMPORARY TABLE IF EXISTS ingest_expired, ingest_ancestors;
  CREATE TEMPORARY TABLE ingest_ancestors (cert_id VARBINARY(32) PRIMARY KEY);
  CREATE TEMPORARY TABLE ingest_expired (
    cert_id VARBINARY(32) PRIMARY KEY, expiration DATETIME, is_kept BOOLEAN);
  -- The ancestors of live certificates. UNION drops what it has seen, which ends a loop.
  INSERT INTO ingest_ancestors
  WITH RECURSIVE ancestor AS (
    SELECT parent_id AS id FROM certs WHERE expiration >= cut
    UNION
    SELECT certs.parent_id FROM ancestor
    JOIN certs ON certs.cert_id = ancestor.id AND certs.shard = ORD(ancestor.id) >> 3
  )
  SELECT id FROM ancestor WHERE id IS NOT NULL;
  INSERT INTO ingest_expired
  SELECT certs.cert_id, certs.expiration, ancestor.cert_id IS NOT NULL
  FROM certs LEFT JOIN ingest_ancestors AS ancestor USING (cert_id) WHERE certs.expiration < cut;

  -- In this order, a call that is cut short is finished by the next one.
  -- The ledger is stamped as by `stamp_bundles` in db/stamps.py.
  SELECT MAX(expiration) INTO latest_expiry FROM ingest_expired AS expired WHERE NOT is_kept
    OR EXISTS (SELECT 1 FROM domain_certs AS link WHERE link.cert_id = expired.cert_id);
  UPDATE ingest_bundles SET pruned_at = latest_expiry + INTERVAL 1 SECOND
  WHERE latest_expiry IS NOT NULL AND (pruned_at IS NULL OR pruned_at <= latest_expiry)
    AND row_count > expired + rejected
    AND (earliest_expiry IS NULL OR earliest_expiry <= latest_expiry);
  INSERT INTO ingest_census (certs)
  SELECT -COUNT(*) FROM ingest_expired WHERE NOT is_kept HAVING COUNT(*) > 0;
  REPLACE INTO dirty (domain_id, coalesced)
  SELECT DISTINCT link.domain_id, FALSE
  FROM ingest_expired JOIN domain_certs AS link USING (cert_id);
  DELETE link FROM ingest_expired JOIN domain_certs AS link USING (cert_id);
  DELETE certs FROM ingest_expired AS expired STRAIGHT_JOIN certs
    ON certs.cert_id = expired.cert_id AND certs.shard = ORD(expired.cert_id) >> 3
  WHERE NOT is_kept;

  DROP TEMPORARY TABLE ingest_expired, ingest_ancestors;
  COMMIT;
  DO RELEASE_LOCK({PRUNING_LOCK});
  SET SESSION transaction_isolation = isolation_before;
END
"""

PROCEDURES = {"calc_dirty_domains": _CALC_DIRTY_DOMAINS, "prune_expired": _PRUNE_EXPIRED}
