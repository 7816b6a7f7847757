"""The SQLite file of what a sensor has heard."""
