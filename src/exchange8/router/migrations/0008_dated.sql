-- A feed's clock can go back, and said_ns cannot, since it orders the shards' versions of a halt.
-- So the feed's own time is kept beside it. Where this is null, said_ns stands for it.
ALTER TABLE routing_control ADD COLUMN dated_ns bigint;
