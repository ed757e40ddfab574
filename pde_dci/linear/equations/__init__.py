"""The built-in equations, one per file. `registry` names them for the command line."""
