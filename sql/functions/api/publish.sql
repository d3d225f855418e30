-- Publishing from SQL, as src/log/publish.rs does.

-- Gives 'new', 'duplicate', or 'payload_differs' for a duplicate with another payload than the first.
-- A topic that is missing is made, with the default settings.
CREATE OR REPLACE FUNCTION graph_once.publish(topic text, partition_key text, id text, payload jsonb,
  metadata jsonb DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  opened graph_once.topics;
  fingerprint uuid;
  earlier uuid[];
BEGIN
  IF starts_with(graph_once.check_id('a topic''s name', topic) COLLATE "C", 'changes:') THEN
    PERFORM graph_once.refuse_input(format('%s takes only change events: use another topic', to_json(topic)));
  ELSIF payload IS NULL THEN
    PERFORM graph_once.refuse_input('the payload is SQL''s NULL: pass JSON, which may be ''null''');
  END IF;
  PERFORM graph_once.check_time_options(options);
  SELECT t.* INTO opened FROM graph_once.topics t WHERE t.name = topic COLLATE "default";
  IF NOT FOUND THEN
    opened := graph_once.make_topic(topic COLLATE "default", graph_once.wait_ms(options));
  END IF;

  payload := graph_once.check_limits('the payload', payload);
  fingerprint := graph_once.digest(graph_once.hashed_word('payload/1') || graph_once.hashed_value(payload));
  earlier := graph_once.store_messages(opened.id,
    ARRAY[graph_once.partition_number(
      graph_once.digest(convert_to(graph_once.check_id('a partition key', partition_key), 'UTF8')),
        opened.partitions)],
    ARRAY[graph_once.message_key(opened.id, partition_key, graph_once.check_id('a message id', id))],
    ARRAY[fingerprint], ARRAY[partition_key], ARRAY[id], ARRAY[payload::text],
    ARRAY[graph_once.check_limits('the metadata', metadata)::text], graph_once.wait_ms(options),
      graph_once.retention_ms(options));
  RETURN CASE WHEN earlier[1] IS NULL THEN 'new' WHEN earlier[1] = fingerprint THEN 'duplicate'
    ELSE 'payload_differs' END;
END $$;

-- It waits for a rival who is making the same one.
CREATE OR REPLACE FUNCTION graph_once.make_topic(name text, wait_ms integer)
RETURNS graph_once.topics LANGUAGE plpgsql SET lock_timeout = '30s' AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
BEGIN
  RETURN graph_once.open_topic(name, partition_count => 8, keep_ms => NULL);
END $$;

CREATE OR REPLACE FUNCTION graph_once.message_key(topic_id uuid, partition_key text, id text) RETURNS uuid
LANGUAGE sql STABLE AS $$
  SELECT graph_once.digest(graph_once.hashed_word('message/1') || graph_once.hashed_digest(topic_id)
    || graph_once.hashed_text(partition_key) || graph_once.hashed_text(id))
$$;
