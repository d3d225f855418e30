-- Finding rows for a role that a row policy binds.
--
-- Under a policy Postgres uses an index only through leakproof operators, and AGE has none. So the
-- table's owner says where the rows are, and the caller fetches them by `ctid`, under its policy.

-- For functions that run as their owner.
CREATE OR REPLACE FUNCTION graph_once.calling_role() RETURNS name LANGUAGE sql STABLE AS $$
  SELECT coalesce(nullif(current_setting('role'), 'none')::name, session_user)
$$;

-- Where the owner reads the label's rows past any policy.
-- Null if it cannot, or if the caller has no right to ask.
CREATE OR REPLACE FUNCTION graph_once.unfiltered_sql(label graph_once.label) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
  parent regclass;
BEGIN
  -- The claims already tell such a role which keys are in use.
  IF NOT has_table_privilege(graph_once.calling_role(), label.home, 'SELECT')
    OR NOT has_table_privilege(graph_once.calling_role(), 'graph_once.claims', 'SELECT')
  THEN
    RETURN NULL;
  END IF;
  IF NOT label.binds_caller THEN
    RETURN format('ONLY %s', label.home);
  END IF;

  -- FORCE binds even the owner, but not in a query on the parent.
  parent := format('%I.%I', label.graph, CASE WHEN label.is_edge THEN '_ag_label_edge'
    ELSE '_ag_label_vertex' END);
  IF row_security_active(parent) OR NOT has_table_privilege(parent, 'SELECT') THEN
    RETURN NULL;
  END IF;
  RETURN format('(SELECT ctid, * FROM %s WHERE tableoid = %s)', parent, label.home::oid);
END $$;

-- Where each key's row is. The label's function of the same name runs this as the owner.
CREATE OR REPLACE FUNCTION graph_once.locate_keys(label graph_once.label, keys graph_once.key[],
  ends graph_once.stored_row[])
RETURNS tid[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
DECLARE
  source text := graph_once.unfiltered_sql(label);
  -- In a query on the parent, this spares the other labels a scan, since they have no index on this key.
  has_own_id text := CASE WHEN label.binds_caller THEN format(
    'AND t.id OPERATOR(ag_catalog.>=) %L AND t.id OPERATOR(ag_catalog.<=) %L',
    label.age_id::bigint << 48, ((label.age_id::bigint + 1) << 48) - 1) END;
  row_ids tid[];
BEGIN
  IF source IS NOT NULL THEN
    EXECUTE format('SELECT ARRAY(SELECT (SELECT t.ctid FROM %s t WHERE %s %s LIMIT 1) FROM %s)',
      source, label.matches_key, has_own_id, graph_once.wanted_sql())
    INTO row_ids USING keys, ends;
  END IF;
  RETURN row_ids;
END $$;

-- Likewise for the rows that have one of `ids` in one of `columns`.
CREATE OR REPLACE FUNCTION graph_once.locate_ids(label graph_once.label, columns graph_once.id_column[],
  ids ag_catalog.graphid[])
RETURNS tid[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
DECLARE
  source text := graph_once.unfiltered_sql(label);
  row_ids tid[];
BEGIN
  -- Two answers show which vertices an edge joins. The unique index tells that only to one who may insert.
  IF source IS NOT NULL
    AND (columns = '{id}' OR has_table_privilege(graph_once.calling_role(), label.home, 'INSERT'))
  THEN
    EXECUTE format('SELECT ARRAY(SELECT t.ctid FROM %s t WHERE %s)', source,
      graph_once.matches_ids_sql(columns))
    INTO row_ids USING ids;
  END IF;
  RETURN row_ids;
END $$;

-- As `read_rows`, also for a label that is being adopted.
-- Where the owner cannot help under a policy, it scans, and cannot tell hidden from absent.
CREATE OR REPLACE FUNCTION graph_once.read_under_policy(label graph_once.label, keys graph_once.key[],
  ends graph_once.stored_row[], room integer)
RETURNS graph_once.stored_row[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
DECLARE
  row_ids tid[];
  rows graph_once.stored_row[];
BEGIN
  IF label.binds_caller THEN
    EXECUTE 'SELECT ' || graph_once.label_function(label.graph, label.id, 'locate_keys') || '($1, $2)'
    INTO row_ids USING keys, ends;
  END IF;
  EXECUTE format($read$
    SELECT ARRAY(
      SELECT coalesce(
        (SELECT ROW(t.ctid, t.id, %s, graph_once.if_within($4, t.properties), NULL)::graph_once.stored_row
         FROM ONLY %s t WHERE %s LIMIT 1),
        CASE WHEN $3 IS NULL AND $5 THEN graph_once.blocked_by('maybe_hidden')
          WHEN $3[wanted.n] IS NOT NULL THEN graph_once.blocked_by('hidden') END)
      FROM %s)
    $read$, graph_once.ends_sql(label), label.home,
    CASE WHEN row_ids IS NULL THEN label.matches_key
      ELSE 't.ctid = $3[wanted.n]' END, graph_once.wanted_sql())
  INTO rows USING keys, ends, row_ids, room, label.binds_caller;
  RETURN rows;
END $$;

-- The same with the rows locked.
-- That also applies the policy for UPDATE, which must not make an entity seem absent.
CREATE OR REPLACE FUNCTION graph_once.look_under_policy(label graph_once.label, keys graph_once.key[],
  ends graph_once.stored_row[], room integer)
RETURNS graph_once.stored_row[] LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
  rows graph_once.stored_row[];
  row_ids tid[];
  tried tid[];
  locked integer;
BEGIN
  -- Again if another client moved a row between the two statements.
  LOOP
    rows := graph_once.read_under_policy(label, keys, ends, room);
    row_ids := ARRAY(SELECT DISTINCT row_id FROM unnest(rows) WHERE row_id IS NOT NULL ORDER BY row_id);
    IF row_ids = tried THEN
      RAISE insufficient_privilege USING MESSAGE = format(
        'row-level security on %s shows this entity and does not let it be locked for UPDATE', label.name);
    END IF;
    EXECUTE format($lock$
      SELECT count(*) FROM (SELECT t.ctid FROM ONLY %s t WHERE t.ctid = ANY ($1) FOR NO KEY UPDATE) locked
      WHERE locked.ctid = ANY ($1) $lock$, label.home)
    INTO locked USING row_ids;
    EXIT WHEN locked = cardinality(row_ids);
    tried := row_ids;
  END LOOP;
  RETURN rows;
END $$;
