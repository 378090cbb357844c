"""A graph to steps: which nodes fuse into each kernel, and whose memory each result takes."""
