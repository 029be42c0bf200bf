"""The load stage: from a competition's files to checked tables, a target and a timeline."""
