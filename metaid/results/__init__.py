"""What a stage file says of each feature, as records, tables and a summary."""
