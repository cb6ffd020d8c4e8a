"""From a feed's journal entries to incidents: one kind of lane for each kind of feed."""
