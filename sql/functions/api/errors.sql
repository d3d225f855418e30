-- The errors of the calls in this folder, which guides/sql.md describes for users.
-- None shows a property's value.

CREATE OR REPLACE FUNCTION graph_once.refuse_input(message text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  RAISE SQLSTATE 'GO100' USING MESSAGE = message;
END $$;

-- Checks a request id or another short name. `what` reads like "a request id".
CREATE OR REPLACE FUNCTION graph_once.check_id(what text, id text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  bytes integer := coalesce(octet_length(convert_to(id, 'UTF8')), 0);
BEGIN
  IF bytes NOT BETWEEN 1 AND 512 THEN
    PERFORM graph_once.refuse_input(format('%s must have 1 to 512 bytes, not %s', what, bytes));
  END IF;
  RETURN id;
END $$;

CREATE OR REPLACE FUNCTION graph_once.refuse_nested_write() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  RAISE triggered_action_exception USING
    MESSAGE = 'a guarded write fired this trigger and is not recorded yet, so no other may begin',
    HINT = 'Make it a CONSTRAINT TRIGGER that is INITIALLY DEFERRED.';
END $$;

CREATE OR REPLACE FUNCTION graph_once.refuse_duplicate(label text, prefix text DEFAULT '')
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  RAISE SQLSTATE 'GO104' USING MESSAGE = format(
    '%sthis %s key, or that of an endpoint, names several entities', prefix, label),
    HINT = '`graph-once audit` shows them, and `graph-once repair` merges copies.';
END $$;

-- Raises the error for a refused write. `prefix` says which write of a batch it is.
CREATE OR REPLACE FUNCTION graph_once.raise_refusal(
  call graph_once.checked_write, answer graph_once.answer, prefix text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  label text := (graph_once.declaration((call.key).label)).name;
  endpoint graph_once.key := CASE answer.refusal WHEN 'missing_start' THEN call.start_key
    ELSE call.end_key END;
BEGIN
  CASE
    WHEN answer.refusal = 'key_reused' AND (call.write).receipt = (call.key).claim THEN
      RAISE SQLSTATE 'GO101' USING MESSAGE = format(
        '%sthis %s was already written once, with other props or options', prefix, label),
        HINT = 'To update it, pass a request id, or use the call without _once.';
    WHEN answer.refusal = 'key_reused' THEN
      RAISE SQLSTATE 'GO101' USING MESSAGE = format(
        '%sthis request id was already used on this %s for another write', prefix, label),
        HINT = 'Give each change a new request id.';
    WHEN answer.refusal IN ('missing_start', 'missing_end') THEN
      RAISE SQLSTATE 'GO102' USING MESSAGE = format('%sthe %s of this %s edge, a %s, does not exist', prefix,
          CASE answer.refusal WHEN 'missing_start' THEN 'start'
            ELSE 'end' END, label, (graph_once.declaration(endpoint.label)).name),
        HINT = 'Write it first, or upsert the edge with create_endpoints, '
          'which makes no vertex that was deleted at a source position.';
    WHEN answer.refusal = 'version_conflict' THEN
      RAISE SQLSTATE 'GO103' USING HINT = 'Read it again.',
        MESSAGE = format('%sthis %s is at version %s, not %s', prefix, label, answer.version,
          (call.write).expect_version);
    WHEN answer.refusal = 'duplicate_key' THEN
      PERFORM graph_once.refuse_duplicate(label, prefix);
    WHEN answer.refusal = 'isolation' THEN
      PERFORM graph_once.refuse_input(prefix
        || 'this call needs READ COMMITTED: at a higher isolation level it could miss a newer edge');
    WHEN answer.refusal = 'wrong_type' THEN
      PERFORM graph_once.refuse_input(format('%sthe property %s of this %s has a type that its option cannot change: '
        'add needs a number, union and without a list, and max and min the type that is sent',
        prefix, to_json(answer.subject), label));
    WHEN answer.refusal = 'overflow' THEN
      PERFORM graph_once.refuse_input(format('%sthe sum would overflow the property %s of this %s',
        prefix, to_json(answer.subject), label));
    WHEN answer.refusal = 'not_unique' THEN
      RAISE SQLSTATE 'GO106' USING HINT = 'Change the value, or free it first.',
        MESSAGE = format('%sthis write to %s clashes with another entity under the unique %s', prefix, label,
          answer.subject);
  END CASE;
END $$;
