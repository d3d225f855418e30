-- Spares a later release's functions. Notes any others, to see afterwards which of them were not made again.
DO $before$
DECLARE
  stamp text := obj_description({{carrier}}::regclass, 'pg_class');
BEGIN
  IF regexp_match(stamp, '^graph-once ([0-9]+)[.]([0-9]+)[.]([0-9]+)')::integer[] > ARRAY{{release_numbers}} THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = 'a later release made these functions: upgrade graph-once';
  END IF;
  PERFORM set_config('graph_once.earlier_functions',
    ARRAY(SELECT concat_ws(' ', oid, xmin, ctid) FROM pg_catalog.pg_proc WHERE {{is_member}})::text, true);
END $before$;

{{definitions}}

-- Drops the functions that have no successor, gives the rest one owner, and stamps them.
DO $after$
DECLARE
  earlier text[] := nullif(current_setting('graph_once.earlier_functions', true), '');
  owner regrole := (SELECT relowner FROM pg_catalog.pg_class WHERE oid = {{carrier}}::regclass);
  member record;
BEGIN
  FOR member IN
    SELECT oid::regprocedure AS signature, proowner, concat_ws(' ', oid, xmin, ctid) = ANY (earlier) AS is_obsolete
    FROM pg_catalog.pg_proc WHERE {{is_member}} ORDER BY oid DESC
  LOOP
    IF member.is_obsolete THEN
      EXECUTE format('DROP ROUTINE %s', member.signature);
    ELSIF member.proowner <> owner THEN
      EXECUTE format('ALTER ROUTINE %s OWNER TO %s', member.signature, owner);
    END IF;
  END LOOP;
  EXECUTE format('COMMENT ON {{carrier_kind}} %s IS %L', {{carrier}}, {{source}} || ' ' || ({{installed_digest}}));
END $after$;
