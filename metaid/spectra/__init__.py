"""From scans to features: tidying and merging peaks, grouping scans, and telling polarity from fragments."""
