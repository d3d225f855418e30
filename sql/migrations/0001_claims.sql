-- Declarations, claims and receipts.
-- Nothing here holds an OID or a transaction id, since neither survives dump and restore.

CREATE SCHEMA IF NOT EXISTS graph_once;

CREATE TABLE graph_once.migrations (
  version integer PRIMARY KEY,
  applied_at timestamptz NOT NULL DEFAULT now()
);

-- A row is one life of a graph or a label. It is live while its marker exists: a sequence in the
-- graph's schema that is dropped with the graph or the label.
CREATE TABLE graph_once.graphs (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  name text NOT NULL
);

CREATE TABLE graph_once.labels (
  id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  graph uuid NOT NULL,
  name text NOT NULL,
  shape text NOT NULL CHECK (shape IN ('vertex', 'edge', 'undirected edge')),
  key_names text[] NOT NULL,
  age_id integer NOT NULL,  -- the top 16 bits of its entities' ids
  adopting boolean NOT NULL,  -- its key index is not unique yet
  change_events boolean NOT NULL
);
CREATE INDEX ON graph_once.labels (graph, name);

-- One row for each entity. Its primary key settles every race. It never says what exists: the graph does.
CREATE TABLE graph_once.claims (
  key uuid PRIMARY KEY,
  version bigint NOT NULL,
  source_position bigint,
  expires_at timestamptz,  -- set while there is nothing to guard
  label integer NOT NULL,
  is_stub boolean NOT NULL DEFAULT false
) WITH (fillfactor = 85);
CREATE INDEX ON graph_once.claims (expires_at) WHERE expires_at IS NOT NULL;

-- A receipt without a request id has its claim's key and no expiry, and holds while its entity exists.
CREATE TABLE graph_once.receipts (
  key uuid PRIMARY KEY,
  fingerprint uuid NOT NULL,
  expires_at timestamptz,
  entity bigint,
  label integer,  -- null for a `once` block
  response text
);
CREATE INDEX ON graph_once.receipts (expires_at) WHERE expires_at IS NOT NULL;

ALTER TABLE graph_once.receipts ENABLE ROW LEVEL SECURITY;

CREATE TABLE graph_once.sweeps (
  is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
  active_at timestamptz,  -- when a sweep last began or removed a batch
  finished_at timestamptz
);
INSERT INTO graph_once.sweeps DEFAULT VALUES;

-- One change to one entity, as the write path hands it to the log. Keys are in their text form.
CREATE TYPE graph_once.change AS (
  label integer, claim uuid, key text, id ag_catalog.graphid, version bigint,
  before ag_catalog.agtype, after ag_catalog.agtype,  -- null where the entity is absent
  start_id ag_catalog.graphid, start_label integer, start_key text,  -- null for a vertex
  end_id ag_catalog.graphid, end_label integer, end_key text
);
