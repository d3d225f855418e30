"""Makes the write on each line of its input, and prints the answer. It retries nothing."""

import json
import os
import sys

import psycopg
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

UPSERT = (
    "SELECT * FROM graph_once.upsert_vertex_once('social', 'Person', %s, request => %s)"
)

with psycopg.connect(os.environ["DATABASE_URL"], row_factory=dict_row) as connection:
    for line in sys.stdin:
        request, props = json.loads(line)
        written = connection.execute(UPSERT, [Jsonb(props), request]).fetchone()
        connection.commit()
        print(json.dumps(written), flush=True)
