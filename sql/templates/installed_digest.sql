SELECT left(encode(sha256(convert_to(string_agg(definition, '' ORDER BY definition), 'UTF8')), 'hex'), 32)
FROM (
  SELECT concat(proname, proargnames, provolatile, prosecdef, proconfig, prosrc) COLLATE "C"
  FROM pg_catalog.pg_proc WHERE {{is_member}}) members (definition)
