-- The types that the write path hands from step to step, and typed columns for receipts and change events.

-- A label, as its own function `open` describes it.
CREATE TYPE graph_once.table_kind AS ENUM ('plain', 'unique', 'customized', 'ordered');
CREATE TYPE graph_once.label AS (
  id integer,
  graph text,
  graph_id uuid,
  name text,
  home regclass,
  age_id integer,
  is_edge boolean,
  is_adopting boolean,
  has_change_events boolean,
  matches_key text,  -- the SQL condition that a row has the key in `wanted`
  binds_caller boolean,  -- by a row policy
  table_kind graph_once.table_kind  -- null unless it was opened for writing
);

CREATE TYPE graph_once.key AS (
  label integer,
  claim uuid,
  text text,  -- its values as AGE prints them, joined by commas
  start_at integer,  -- where an edge's ends are among the statement's endpoints
  end_at integer
);

CREATE TYPE graph_once.claim_mode AS ENUM (
  'endpoint',  -- keeps a vertex from being deleted
  'endpoint_or_stub',  -- the same, or `upsert` where the claim guards nothing
  'upsert',
  'exclusive'  -- also keeps edge writers off a vertex
);

CREATE TYPE graph_once.writer AS ENUM ('rows', 'cypher', 'either');

-- A write that has been checked and encoded.
CREATE TYPE graph_once.planned_write AS (
  place integer,  -- in the order of the calls
  entity integer,  -- the place of its key among the statement's keys
  props text,  -- with the key and without nulls, as agtype text, which a replay need not parse. Null for a delete.
  receipt uuid,
  fingerprint uuid,
  removals ag_catalog.agtype,  -- the names that were set to null
  creation_props ag_catalog.agtype,  -- what a new entity gets, where that is not `props`
  adjustments ag_catalog.agtype,  -- a list of [option, property, value], such as ["add", "weight", 1]
  replace boolean,
  first_write_wins boolean,
  create_endpoints boolean,
  is_stub boolean,
  erases boolean,
  expect_version bigint,
  source_position bigint
);

-- The upserts of `set_edges`, as a statement has them. Its lists are null if there is no edge.
CREATE TYPE graph_once.edge_set AS (
  label integer,
  keys graph_once.key[],
  endpoints graph_once.key[],
  writes graph_once.planned_write[]
);

-- Numbers come first, each before those that can hold it.
CREATE TYPE graph_once.value_kind AS ENUM ('integer', 'float', 'numeric', 'string', 'list', 'other');

-- A lone upsert with no options, and all that the shortcut needs for it.
CREATE TYPE graph_once.lone_merge AS (
  graph text,
  label integer,
  claim uuid,
  key text,
  endpoints graph_once.key[],  -- an edge's start and end
  props ag_catalog.agtype,
  receipt uuid,
  fingerprint uuid,
  writer graph_once.writer,
  wait_ms integer,
  retention_ms bigint
);

-- Why what was found under a key cannot be taken as it is.
CREATE TYPE graph_once.obstacle AS ENUM (
  'duplicated',  -- several rows have the key, or the row's id
  'hidden',  -- by a row policy
  'maybe_hidden',
  'deleted_at_position'  -- so no stub may take its place
);

-- A row of a label's table. With no `id` there is none, or none that the caller may see.
CREATE TYPE graph_once.stored_row AS (
  row_id tid,
  id ag_catalog.graphid,
  start_id ag_catalog.graphid,
  end_id ag_catalog.graphid,
  properties ag_catalog.agtype,  -- null if they were too large for the room that was given
  obstacle graph_once.obstacle
);

-- What a read gives for the key at `place`.
CREATE TYPE graph_once.read_entity AS (
  place integer,
  is_duplicated boolean,
  id bigint,
  start_id bigint,
  end_id bigint,
  version bigint,
  properties text
);

CREATE TYPE graph_once.id_column AS ENUM ('id', 'start_id', 'end_id');

CREATE TYPE graph_once.outcome AS ENUM (
  'created', 'updated', 'unchanged', 'stale', 'deleted', 'absent', 'merged', 'erased');
CREATE TYPE graph_once.refusal AS ENUM (
  'key_reused', 'version_conflict', 'missing_start', 'missing_end', 'duplicate_key', 'isolation',
  'wrong_type', 'overflow', 'not_unique');

-- What became of a write. It has an outcome or a refusal, or it is postponed.
CREATE TYPE graph_once.answer AS (
  place integer,
  outcome graph_once.outcome,
  refusal graph_once.refusal,
  is_postponed boolean,
  replayed boolean,
  id bigint,  -- null where the write met no entity
  start_id bigint,
  end_id bigint,
  version bigint,
  properties ag_catalog.agtype,  -- null where there are none, or exactly the props that were sent
  subject text,  -- the property, unique key or index that a refusal is about
  edge integer  -- the place of the refused edge in an edge set
);

-- The `write`th write of a statement changes its entity's properties.
CREATE TYPE graph_once.effect AS (write integer, before ag_catalog.agtype, sent ag_catalog.agtype);

-- What `decide` leaves to be done.
CREATE TYPE graph_once.decisions AS (
  answers graph_once.answer[],
  created graph_once.stored_row[],
  updated graph_once.stored_row[],
  deleted integer[],  -- places among the keys
  corrected_claims graph_once.claims[],
  effects graph_once.effect[]  -- only for a label with change events
);

-- For the calls of SQL clients.
CREATE INDEX ON graph_once.graphs (name);
CREATE TYPE graph_once.named_key AS (
  key graph_once.key,
  endpoints graph_once.key[],  -- an edge's start and end
  key_names text[]
);
CREATE TYPE graph_once.action AS ENUM ('upsert', 'delete', 'erase', 'merge', 'set_edges');
CREATE TYPE graph_once.checked_write AS (
  action graph_once.action,
  key graph_once.key,
  start_key graph_once.key,
  end_key graph_once.key,
  write graph_once.planned_write,
  sent jsonb,  -- its props as the caller gave them, without nulls
  into_key graph_once.key,  -- of a merge
  edge_set graph_once.edge_set
);
CREATE TYPE graph_once.written AS (id bigint, outcome text, version bigint, replayed boolean,
  properties jsonb);

-- Receipts. `response` is left to `once` blocks.
DROP POLICY IF EXISTS shows_nothing_hidden ON graph_once.receipts;
ALTER TABLE graph_once.receipts
  ADD outcome graph_once.outcome,
  ADD version bigint,
  ADD former_id bigint,  -- the id that was answered, where a repair has since changed `entity`
  ADD start_id bigint,
  ADD end_id bigint,
  ADD properties ag_catalog.agtype;  -- as in an answer

-- A response was `ID[,START,END] OUTCOME VERSION PROPERTIES`, with `-` for none and `=` for those sent.
UPDATE graph_once.receipts
SET response = NULL, (outcome, version, entity, former_id, start_id, end_id, properties) = (
  SELECT field[2]::graph_once.outcome, field[3]::bigint,
    CASE WHEN met_entity THEN entity END,
    CASE WHEN met_entity THEN nullif(split_part(field[1], ',', 1)::bigint, entity) END,
    CASE WHEN met_entity THEN nullif(split_part(field[1], ',', 2), '')::bigint END,
    CASE WHEN met_entity THEN nullif(split_part(field[1], ',', 3), '')::bigint END,
    CASE WHEN rest NOT IN ('-', '=') THEN ag_catalog.agtype_in(textout(rest)) END
  FROM regexp_match(left(response, 200), '^(([^ ]*) ([a-z]+) ([0-9]+) )') head,
    LATERAL (SELECT head[2:], substr(response, length(head[1]) + 1)) split (field, rest),
    LATERAL (SELECT rest <> '-' OR field[2] = 'deleted') met (met_entity))
WHERE label IS NOT NULL;

-- Change events. `payload` is left to published messages.
CREATE TYPE graph_once.named_entity AS (
  label text,
  id bigint,
  key_names text[],
  key jsonb,  -- a list, in the order of the names
  is_erased boolean  -- so `key` holds stand-ins
);
CREATE TYPE graph_once.change_heading AS (
  entity graph_once.named_entity,
  start graph_once.named_entity,  -- null for a vertex
  "end" graph_once.named_entity,
  version bigint,
  size integer  -- the bytes of `before` and `after`, which need not be fetched to learn it
);

DO $$
DECLARE
  log regclass;
BEGIN
  FOREACH log IN ARRAY '{graph_once.messages, graph_once.dead_letters}'::regclass[] LOOP
    EXECUTE format($alter$
      ALTER TABLE %s
        ALTER payload DROP NOT NULL,
        ADD change graph_once.change_heading,
        ADD before ag_catalog.agtype,  -- null where the entity is absent
        ADD after ag_catalog.agtype $alter$, log);
    -- A payload had three lines: a heading in JSON, and the properties before and after.
    EXECUTE format($update$
      UPDATE %s SET payload = NULL,
        change = jsonb_populate_record(NULL::graph_once.change_heading,
          split_part(payload, chr(10), 1)::jsonb || jsonb_build_object('size', octet_length(payload))),
        before = ag_catalog.agtype_in(textout(nullif(split_part(payload, chr(10), 2), ''))),
        after = ag_catalog.agtype_in(textout(nullif(split_part(payload, chr(10), 3), '')))
      WHERE fingerprint IS NULL $update$, log);
  END LOOP;
END $$;
