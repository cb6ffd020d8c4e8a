"""The state folder's databases."""
