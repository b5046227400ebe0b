// Puts the dashboard's assets into dist.
