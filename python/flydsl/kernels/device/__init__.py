"""The library's kernels and their launchers. Importing one of these modules needs the compiler."""
