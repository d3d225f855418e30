-- Between jsonb and AGE's values.
--
-- jsonb has one kind of number, and keeps its digits. AGE has three. A number becomes an integer or a float
-- where that prints the same digits, and otherwise a numeric.

-- The shortest digits of the nearest float, if the number is written as programs write floats: with a
-- fraction that ends in no needless zero. jsonb forgets an exponent, so a number past 40 digits counts too.
CREATE OR REPLACE FUNCTION graph_once.shortest_float(number numeric) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE SET extra_float_digits = 3 AS $$
BEGIN
  IF scale(number) <= greatest(min_scale(number), 1) AND (scale(number) > 0 OR abs(number) >= 1e40)
    AND (number = 0 OR abs(number) BETWEEN 5e-324 AND 1.7976931348623157e308)
  THEN
    RETURN number::float8::text::numeric;
  END IF;
  RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION graph_once.encode_number(number numeric) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT number::text || CASE
    WHEN graph_once.is_integer(number) THEN ''
    WHEN graph_once.shortest_float(number) IS DISTINCT FROM number THEN '::numeric'
    WHEN scale(number) = 0 THEN '.0'
    ELSE '' END
$$;

-- Whether a value's text may have a number that AGE would not read with the same digits. Most have none.
CREATE OR REPLACE FUNCTION graph_once.may_lose_digits(printed text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT printed COLLATE "C" ~ '[0-9.]{16}|[.][0-9]+0[],}]' $$;

-- A list or an object as agtype text.
CREATE OR REPLACE FUNCTION graph_once.encode(container jsonb)
RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
  printed text := container;
BEGIN
  IF NOT graph_once.may_lose_digits(printed) THEN
    RETURN printed;
  ELSIF jsonb_typeof(container) = 'array' THEN
    RETURN (SELECT '[' || string_agg(graph_once.encode_member(value), ',') || ']'
      FROM jsonb_array_elements(container));
  END IF;
  RETURN (SELECT '{' || string_agg(to_json(key)::text || ':' || graph_once.encode_member(value), ',') || '}'
    FROM jsonb_each(container));
END $$;

CREATE OR REPLACE FUNCTION graph_once.encode_member(value jsonb) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN jsonb_typeof(value) = 'number' THEN graph_once.encode_number(value::numeric)
    WHEN jsonb_typeof(value) IN ('array', 'object') THEN graph_once.encode(value)
    ELSE value::text END
$$;

-- From agtype text. NaN and the infinities, which other clients may have stored, become strings.
-- A float with an exponent gets a fraction, or it would be written back as an integer.
CREATE OR REPLACE FUNCTION graph_once.decode(printed text) RETURNS jsonb LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
  IF printed COLLATE "C" !~ '::|NaN|Infinity|e[+]' THEN RETURN printed; END IF;
  RETURN (
    SELECT string_agg(CASE
      WHEN starts_with(token[1], '::') THEN ''
      WHEN token[1] IN ('NaN', 'Infinity', '-Infinity') THEN '"' || token[1] || '"'
      WHEN token[1] ~ '^[0-9.]+e[+]' THEN (token[1]::numeric + 0.0)::text
      ELSE token[1] END, '')
    FROM regexp_matches(printed COLLATE "C",
      $token$"(?:[^"\\]|\\.)*"|::[a-z]+|-?Infinity|NaN|[0-9.]+(?:e[+][0-9]+)?|[^"NI:0-9-]+|.$token$, 'g') token);
END $$;

-- Refuses a value that is past the limits in guides/limits.md. `what` reads like "the props".
CREATE OR REPLACE FUNCTION graph_once.check_limits(what text, value jsonb)
RETURNS jsonb LANGUAGE plpgsql STRICT AS $$
BEGIN
  -- So small a value is within both.
  IF pg_column_size(ARRAY[value]) < 800 THEN RETURN value; END IF;
  IF jsonb_path_exists(value, 'strict $.**{100} ? (@.type() == "object" || @.type() == "array")') THEN
    PERFORM graph_once.refuse_input(what || ' cannot be stored: it is nested more than 100 deep; flatten it');
  ELSIF octet_length(value::text) > 16 << 20 THEN
    PERFORM graph_once.refuse_input(what
      || ' cannot be stored: it is past the limit of 16 MiB; split it, or store it outside the graph');
  END IF;
  RETURN value;
END $$;
