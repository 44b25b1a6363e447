"""Read and write users' files: `discover` finds them and `files` opens them."""
