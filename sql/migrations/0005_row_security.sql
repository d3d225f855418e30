-- What row security needs to know of receipts and change events, and a few smaller additions.

-- False for a migration that only adds, so that the release before it can still connect.
ALTER TABLE graph_once.migrations ADD is_breaking boolean NOT NULL DEFAULT true;

DROP POLICY IF EXISTS as_visible_as_the_entity ON graph_once.receipts;
ALTER TABLE graph_once.receipts
  -- The role that ran a `once` block, or that wrote under a row policy. '' where that was not recorded.
  ADD writer text DEFAULT '',
  ADD graph uuid;  -- of a `once` block
ALTER TABLE graph_once.receipts ALTER writer DROP DEFAULT;

-- The labels whose properties a change event shows: its entity's, and its endpoints'.
ALTER TABLE graph_once.messages ADD labels integer[], ENABLE ROW LEVEL SECURITY;
ALTER TABLE graph_once.dead_letters ADD labels integer[], ENABLE ROW LEVEL SECURITY;

-- When a sweep last compared the claims with the graphs.
ALTER TABLE graph_once.sweeps ADD compared_at timestamptz;

ALTER TABLE graph_once.repairs
  ADD other_columns jsonb,  -- those that the owner added to the label's table
  DROP CONSTRAINT repairs_action_check,
  ADD CHECK (action IN ('kept', 'merged', 'moved', 'renumbered', 'dangling'));
DROP TYPE graph_once.copy CASCADE;
