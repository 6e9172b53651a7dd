"""The contents of stage files, as records for each feature, as tables, and as a summary."""
