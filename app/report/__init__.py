"""`spangate report`: `inputs` reads runs, `figures` turns them into `data`, and `render` writes that out."""
