"""The benchmark of remote sources and cold disks, which `make bench-sources` runs."""
