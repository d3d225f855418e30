-- Webhook endpoints. Each is a subscription, which holds its name, topics, state and dead letters.

CREATE TABLE graph_once.endpoints (
  subscription integer PRIMARY KEY REFERENCES graph_once.subscriptions ON DELETE CASCADE,
  url text NOT NULL,
  labels text[] NOT NULL,  -- empty for any
  kinds text[] NOT NULL,  -- likewise
  last_status integer,  -- null if no answer came
  last_error text,
  last_tried_at timestamptz
);

-- Apart, so that a role can see endpoints and not their secrets.
CREATE TABLE graph_once.endpoint_secrets (
  subscription integer NOT NULL REFERENCES graph_once.endpoints ON DELETE CASCADE,
  secret bytea NOT NULL,
  expires_at timestamptz,  -- null for the current one
  PRIMARY KEY (subscription, secret)
);
