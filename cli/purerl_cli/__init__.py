"""The `purerl` command: parse, call one library function, print."""
