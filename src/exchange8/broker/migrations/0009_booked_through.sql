-- The shard's last posting set when it began to book the action.
ALTER TABLE corporate_action ADD COLUMN through_set bigint;
