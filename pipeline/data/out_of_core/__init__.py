"""Side tables that are larger than memory.

`table` reads one in typed chunks, `source` prepares those lazily, and `spill` puts them on disk by
key, so that a step can run on one part at a time.
"""
