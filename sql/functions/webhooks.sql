-- Webhook endpoints and their secrets.

-- Adds the endpoint, unless it exists just so.
-- Gives its current secret, or null if the name is taken by something else.
CREATE OR REPLACE FUNCTION graph_once.add_endpoint(
  endpoint_name text, of_kind text, topic_names text[], graph_id uuid, start text, new_url text,
  new_labels text[], new_kinds text[], new_secret bytea)
RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
  stored graph_once.subscriptions :=
    graph_once.subscribe(endpoint_name, of_kind, topic_names, graph_id, start);
BEGIN
  IF (stored.kind, stored.topics) <> (of_kind, topic_names) THEN RETURN NULL; END IF;
  INSERT INTO graph_once.endpoints VALUES (stored.id, new_url, new_labels, new_kinds) ON CONFLICT DO NOTHING;
  IF FOUND THEN
    INSERT INTO graph_once.endpoint_secrets VALUES (stored.id, new_secret);
  END IF;
  RETURN (
    SELECT secret FROM graph_once.endpoints JOIN graph_once.endpoint_secrets USING (subscription)
    WHERE subscription = stored.id AND expires_at IS NULL
      AND (url, labels, kinds) = (new_url, new_labels, new_kinds));
END $$;

-- Makes a secret the current one, and ends the others within `overlap_ms`.
-- Gives no row for what is no endpoint.
CREATE OR REPLACE FUNCTION graph_once.rotate_secret(
  subscription_id integer, new_secret bytea, overlap_ms bigint)
RETURNS SETOF boolean LANGUAGE plpgsql AS $$
BEGIN
  PERFORM FROM graph_once.endpoints WHERE subscription = subscription_id FOR NO KEY UPDATE;
  IF NOT FOUND THEN RETURN; END IF;
  UPDATE graph_once.endpoint_secrets SET expires_at = least(expires_at, now() + overlap_ms * interval '1 ms')
  WHERE subscription = subscription_id;
  DELETE FROM graph_once.endpoint_secrets
    WHERE subscription = subscription_id AND (expires_at <= now() OR secret = new_secret);
  INSERT INTO graph_once.endpoint_secrets VALUES (subscription_id, new_secret);
  -- Each one lengthens a header of every delivery.
  IF (SELECT count(*) FROM graph_once.endpoint_secrets WHERE subscription = subscription_id) > 10 THEN
    RAISE no_data_found USING MESSAGE = 'an endpoint signs with at most 10 secrets: wait for an overlap to end, or rotate with none';
  END IF;
  RETURN NEXT true;
END $$;
