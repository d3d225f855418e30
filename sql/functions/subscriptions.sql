-- Making, moving and stopping subscriptions.

-- Has the subscription's consumers look at it again.
CREATE OR REPLACE FUNCTION graph_once.notify_subscription(subscription_id integer) RETURNS void
LANGUAGE sql AS $$ SELECT pg_notify('graph_once', 'subscription ' || subscription_id) $$;

-- Puts every cursor at 'beginning', 'oldest' or 'now'. This alone may move one backwards.
CREATE OR REPLACE FUNCTION graph_once.place_cursors(subscription_id integer, start text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  names text[] := (SELECT topics FROM graph_once.subscriptions WHERE id = subscription_id FOR NO KEY UPDATE);
  part graph_once.partitions;
  placed bigint;
BEGIN
  PERFORM FROM graph_once.cursors WHERE subscription = subscription_id ORDER BY partition FOR NO KEY UPDATE;
  FOR part IN SELECT p.* FROM graph_once.partitions p JOIN graph_once.topics t ON t.id = p.topic
    WHERE t.name = ANY (names) ORDER BY p.id LOOP
    PERFORM graph_once.lock_partition(part.id);
    WHILE CASE WHEN start = 'now' THEN graph_once.sequence_arrivals(part.id) END LOOP END LOOP;
    SELECT * INTO part FROM graph_once.partitions WHERE id = part.id;
    IF start = 'beginning' AND part.trimmed > part.origin THEN
      RAISE no_data_found USING MESSAGE = 'the first messages of this topic were trimmed: start from the oldest that is kept, or from now';
    END IF;
    placed := CASE start WHEN 'now' THEN part.head ELSE greatest(part.origin, part.trimmed) END;
    INSERT INTO graph_once.cursors AS c (subscription, partition, position) VALUES (subscription_id, part.id,
      placed)
    ON CONFLICT (subscription, partition) DO UPDATE SET position = placed, holder = NULL, fence = c.fence + 1,
      steps_done = 0, tries = 0, spent_ms = 0, retry_at = NULL, error = NULL;
    -- These will be read again.
    DELETE FROM graph_once.dead_letters
      WHERE subscription = subscription_id AND partition = part.id AND position > placed;
  END LOOP;
  PERFORM graph_once.notify_subscription(subscription_id);
END $$;

-- Makes the subscription if it is missing and has a start, and gives it as it is stored.
CREATE OR REPLACE FUNCTION graph_once.subscribe(
  subscription_name text, of_kind text, topic_names text[], graph_id uuid, start text)
RETURNS graph_once.subscriptions LANGUAGE plpgsql AS $$
DECLARE
  missing text := (SELECT min(name)
    FROM (SELECT unnest(topic_names) EXCEPT SELECT name FROM graph_once.topics) m (name));
  stored graph_once.subscriptions;
BEGIN
  IF missing IS NOT NULL THEN
    RAISE no_data_found USING MESSAGE = format(
      'there is no topic %s: declare it first, or turn on a label''s change events', to_json(missing));
  END IF;
  LOOP  -- again if a rival made it between the two statements
    SELECT * INTO stored FROM graph_once.subscriptions WHERE name = subscription_name;
    EXIT WHEN FOUND;
    IF start IS NULL THEN
      RAISE no_data_found USING MESSAGE = 'the subscription was removed';
    END IF;
    INSERT INTO graph_once.subscriptions (name, kind, topics, graph) VALUES (subscription_name, of_kind,
      topic_names, graph_id)
    ON CONFLICT DO NOTHING RETURNING * INTO stored;
    IF FOUND THEN
      PERFORM graph_once.place_cursors(stored.id, start);
    END IF;
  END LOOP;
  RETURN stored;
END $$;

-- A halt outlasts a pause. Once a stop is committed, a projection commits nothing more.
CREATE OR REPLACE FUNCTION graph_once.set_state(subscription_id integer, new_state text, why text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  of_kind text;
BEGIN
  UPDATE graph_once.subscriptions SET state = new_state, reason = why
  WHERE id = subscription_id AND (new_state = 'running' OR state <> 'halted') RETURNING kind INTO of_kind;
  PERFORM FROM graph_once.cursors WHERE subscription = subscription_id ORDER BY partition FOR NO KEY UPDATE;
  IF new_state = 'running' THEN
    UPDATE graph_once.cursors SET tries = 0, spent_ms = 0, retry_at = NULL, error = NULL
    WHERE subscription = subscription_id;
  ELSIF of_kind = 'projection' THEN
    UPDATE graph_once.cursors SET holder = NULL, fence = fence + 1 WHERE subscription = subscription_id;
  END IF;
  PERFORM graph_once.notify_subscription(subscription_id);
END $$;
