"""What every other package builds on: typed columns, compilation, parallel maps, hash tables and errors."""
