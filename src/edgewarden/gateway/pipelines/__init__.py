"""From a feed's journal entries to incidents: one kind of pipeline for each kind of feed."""
