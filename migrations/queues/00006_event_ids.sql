-- Servers of formats 1 and 2 do not check the format. Without these names they can neither claim a queue nor lease an item.
ALTER TABLE pgfeed.instances RENAME seen_at TO heartbeat_at;
ALTER TABLE pgfeed.queue_items RENAME last_chance TO is_last_attempt;

-- fillEventIDs gives the items of those formats their event_id and position.
