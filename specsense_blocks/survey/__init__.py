"""From a folder of recordings to a history."""
