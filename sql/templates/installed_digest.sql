SELECT left(encode(sha256(convert_to(string_agg(definition, '' ORDER BY definition), 'UTF8')), 'hex'), 32)
FROM (
  SELECT concat_ws(' ', proname, pronargs, pronargdefaults, proargnames, proretset,
    provolatile, proparallel, proisstrict, proleakproof, prosecdef, procost, proconfig, prosrc) COLLATE "C"
  FROM pg_catalog.pg_proc WHERE {{is_member}}) members (definition)
