-- What unique keys, erasure and snapshots keep.

-- A list of sorted lists of property names. Each holds while its index exists.
ALTER TABLE graph_once.labels ADD unique_keys jsonb NOT NULL DEFAULT '[]';

-- The claims of the vertex that was written, or of an edge's ends. An erasure finds receipts by them.
ALTER TABLE graph_once.receipts ADD vertex uuid, ADD other_vertex uuid;

-- The ids of the vertices that were merged into a key, so that its erasure reaches what they left.
CREATE TABLE graph_once.former_ids (
  id bigint NOT NULL,
  label integer NOT NULL,
  claim uuid NOT NULL,
  PRIMARY KEY (label, id)
);
CREATE INDEX ON graph_once.former_ids (claim);

-- All that stored data may call some vertices of one label.
CREATE TYPE graph_once.vertex_names AS (
  label graph_once.labels,
  graph text,
  keys text[],
  claims uuid[],
  ids bigint[]
);

-- A crash empties these three together, and the snapshots that were open then remove nothing.
CREATE UNLOGGED TABLE graph_once.snapshots (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  label integer NOT NULL,
  expires_at timestamptz NOT NULL DEFAULT clock_timestamp() + interval '24 hours',
  removed bigint,  -- null until it is finished
  spared bigint
);

-- The entities that were there at its beginning. A stamp changes with any write, and with a restore.
CREATE UNLOGGED TABLE graph_once.snapshot_listings (
  snapshot uuid NOT NULL REFERENCES graph_once.snapshots ON DELETE CASCADE,
  claims uuid[] NOT NULL,
  ids ag_catalog.graphid[] NOT NULL,
  stamps bigint[] NOT NULL
);
CREATE INDEX ON graph_once.snapshot_listings (snapshot);

CREATE UNLOGGED TABLE graph_once.snapshot_mentions (
  snapshot uuid NOT NULL REFERENCES graph_once.snapshots ON DELETE CASCADE,
  batch bigint,  -- the number that an SQL client gave it
  claims uuid[] NOT NULL
);
CREATE INDEX ON graph_once.snapshot_mentions (snapshot);

-- The roles that write need the new tables too.
DO $$
DECLARE
  writer oid;
BEGIN
  FOR writer IN
    SELECT grantee FROM pg_catalog.pg_class, aclexplode(relacl)
    WHERE oid = 'graph_once.claims'::regclass AND privilege_type = 'INSERT'
  LOOP
    EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON graph_once.former_ids, graph_once.snapshots, '
      'graph_once.snapshot_listings, graph_once.snapshot_mentions TO %s',
      CASE writer WHEN 0 THEN 'PUBLIC' ELSE writer::regrole::text END);
  END LOOP;
END $$;
