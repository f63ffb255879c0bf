"""Reading the tables that users have, and writing embeddings beside their labels."""
