"""The Salt extension: the `salt.loader` entry point names this package.

Salt executes the modules in returners/, runners/ and engines/ again for every loader, so whatever
must last as long as the process lives in `host`, which is imported normally.

Those modules are themselves called `jobcache`, and their folder is on `sys.path` while they load.
Each therefore puts the folder that holds this package first for the length of its imports, which
also makes `returner_dirs` and its like work without a PYTHONPATH.
"""
