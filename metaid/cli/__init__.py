"""One thin module for each command. Each imports its stage only when it runs, so that help is quick."""
