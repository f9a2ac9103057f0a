-- The time that a feed gave to its last word on a halt. It is zero for any other source.
ALTER TABLE routing_control ADD COLUMN said_ns bigint NOT NULL DEFAULT 0;
