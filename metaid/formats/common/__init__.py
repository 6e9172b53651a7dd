"""What all readers share: archives and compression, text encodings, and delimited tables."""
