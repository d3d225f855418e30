-- These run as the table's owner, for the reason in read/policies.sql.

CREATE OR REPLACE FUNCTION {{locate_keys}}(
  keys graph_once.key[], ends graph_once.stored_row[]
) RETURNS tid[] LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $locate_keys$
BEGIN
  RETURN graph_once.locate_keys({{open}}(will_write => false), keys, ends);
END $locate_keys$;

CREATE OR REPLACE FUNCTION {{locate_ids}}(columns graph_once.id_column[], ids ag_catalog.graphid[])
RETURNS tid[] LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $locate_ids$
BEGIN
  RETURN graph_once.locate_ids({{open}}(will_write => false), columns, ids);
END $locate_ids$;
