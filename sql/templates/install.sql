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
  -- Who may run the functions of this schema's graph, going by one that every release has.
  PERFORM set_config('graph_once.callers', ARRAY(
    SELECT grantee FROM pg_catalog.pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner)))
    WHERE proname = 'graph_once:lock_edges'
      AND pronamespace = (SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = {{carrier}}::regclass))::text, true);
END $before$;

{{definitions}}

-- Drops the functions that have no successor, gives the rest one owner and their rights, and stamps them.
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
  -- Those who could run the graph's functions can run the new ones, whatever the default privileges say.
  FOR member IN
    SELECT oid::regprocedure AS signature, grantee
    FROM pg_catalog.pg_proc, unnest(current_setting('graph_once.callers')::oid[]) grantee
    WHERE {{is_member}} AND oid NOT IN (SELECT split_part(entry, ' ', 1)::oid FROM unnest(earlier) entry)
      AND NOT has_function_privilege('public', oid, 'EXECUTE') AND grantee <> proowner
  LOOP
    EXECUTE format('GRANT EXECUTE ON ROUTINE %s TO %s', member.signature,
      CASE member.grantee WHEN 0 THEN 'PUBLIC' ELSE member.grantee::regrole::text END);
  END LOOP;
  EXECUTE format('COMMENT ON {{carrier_kind}} %s IS %L', {{carrier}}, {{source}} || ' ' || ({{installed_digest}}));
END $after$;
