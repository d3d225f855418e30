-- The one rule for versions.

-- An entity's version after `changes` more changes, where its claim has `counted` so far.
-- Every change counts one, a delete included. An entity that another client made is at 1.
CREATE OR REPLACE FUNCTION graph_once.version_after(counted bigint, existed boolean, changes bigint)
RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT greatest(counted, existed::integer) + changes $$;

-- That of an entity which exists.
CREATE OR REPLACE FUNCTION graph_once.version_of(claim uuid) RETURNS bigint
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
  RETURN graph_once.version_after((SELECT c.version FROM graph_once.claims c WHERE c.key = claim), true, 0);
END $$;
