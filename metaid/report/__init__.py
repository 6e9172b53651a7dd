"""Reports: single HTML pages that need no network."""
