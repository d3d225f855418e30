-- The log and its subscriptions.
--
-- A message is written once and never updated. Its publisher lists it in `arrivals`. Once that is
-- committed and visible, a reader moves it to `runs`, which gives it its position. So a position
-- never appears behind a cursor, and no open transaction holds a reader up.
--
-- Locks are taken in this order: a subscription, its cursors, partitions. Each by ascending id.

CREATE TABLE graph_once.topics (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  name text NOT NULL UNIQUE,
  partitions integer NOT NULL CHECK (partitions > 0),
  retention interval NOT NULL,  -- a publisher may ask for longer
  graph uuid UNIQUE  -- whose change events it takes
);

CREATE TABLE graph_once.partitions (
  id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  topic uuid NOT NULL REFERENCES graph_once.topics,
  number integer NOT NULL,
  head bigint NOT NULL DEFAULT 0,  -- the last position given
  trimmed bigint NOT NULL DEFAULT 0,  -- the last position removed
  origin bigint NOT NULL DEFAULT 0,  -- the last position of a dropped graph of the same name
  awaited_until timestamptz,  -- set while a consumer is idle and wants a NOTIFY
  UNIQUE (topic, number)
) WITH (fillfactor = 20);

CREATE TABLE graph_once.messages (
  key uuid PRIMARY KEY,  -- a digest of topic, partition key and id
  fingerprint uuid,  -- of the payload; null for a change event
  published_at timestamptz NOT NULL,
  partition_key text NOT NULL,
  id text NOT NULL,
  payload text NOT NULL,  -- JSON, or for a change event what emit_changes writes
  metadata text
);

-- Messages that have no position yet. Whatever was committed before a call has a lower serial.
CREATE TABLE graph_once.arrivals (
  serial bigint GENERATED ALWAYS AS IDENTITY,
  published_at timestamptz NOT NULL,
  expires_at timestamptz NOT NULL,
  partition integer NOT NULL,
  size integer NOT NULL,
  keys uuid[] NOT NULL,
  PRIMARY KEY (partition, serial)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);

-- Messages at consecutive positions.
CREATE TABLE graph_once.runs (
  last_position bigint NOT NULL,
  published_at timestamptz NOT NULL,  -- of the newest
  expires_at timestamptz NOT NULL,
  partition integer NOT NULL,
  keys uuid[] NOT NULL,
  PRIMARY KEY (partition, last_position)
);

-- Digests do not compress.
ALTER TABLE graph_once.arrivals ALTER keys SET STORAGE EXTERNAL;
ALTER TABLE graph_once.runs ALTER keys SET STORAGE EXTERNAL;

CREATE TABLE graph_once.subscriptions (
  id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  name text NOT NULL UNIQUE,
  kind text NOT NULL CHECK (kind IN ('worker', 'projection', 'webhook')),
  topics text[] NOT NULL,
  graph uuid,  -- that a projection writes to
  state text NOT NULL DEFAULT 'running' CHECK (state IN ('running', 'paused', 'halted')),
  reason text
);

-- One row for each running consumer. While it has not expired, the cursors that it holds are leased.
CREATE TABLE graph_once.consumers (
  subscription integer NOT NULL REFERENCES graph_once.subscriptions ON DELETE CASCADE,
  id uuid NOT NULL,
  joined_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  expires_at timestamptz NOT NULL,
  PRIMARY KEY (subscription, id)
);

CREATE TABLE graph_once.cursors (
  subscription integer NOT NULL REFERENCES graph_once.subscriptions ON DELETE CASCADE,
  partition integer NOT NULL REFERENCES graph_once.partitions,
  position bigint NOT NULL,  -- of the last message that was handled
  holder uuid,
  fence bigint NOT NULL DEFAULT 0,  -- rises whenever the holder changes
  -- The rest is about the next message.
  steps_done integer NOT NULL DEFAULT 0,
  tries integer NOT NULL DEFAULT 0,
  spent_ms bigint NOT NULL DEFAULT 0,  -- in tries and the pauses between them, so not in outages
  retry_at timestamptz,
  error text,
  PRIMARY KEY (subscription, partition)
) WITH (fillfactor = 20);
CREATE INDEX ON graph_once.cursors (partition);

-- Each holds a copy of its message, so that the log can be trimmed past it.
CREATE TABLE graph_once.dead_letters (
  letter bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  subscription integer NOT NULL REFERENCES graph_once.subscriptions ON DELETE CASCADE,
  partition integer NOT NULL,
  position bigint NOT NULL,
  steps_done integer NOT NULL,
  tries integer NOT NULL,
  error text NOT NULL,
  failed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  is_due boolean NOT NULL DEFAULT false,  -- it is to be tried again
  LIKE graph_once.messages
);
CREATE INDEX ON graph_once.dead_letters (subscription, letter);
CREATE INDEX ON graph_once.dead_letters (subscription, partition, letter) WHERE is_due;

-- How far each outside stream has been applied to a graph.
CREATE TABLE graph_once.stream_cursors (
  graph uuid NOT NULL,
  stream text NOT NULL,
  position bigint NOT NULL,
  PRIMARY KEY (graph, stream)
);
