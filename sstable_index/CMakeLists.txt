saiplan_library(sstable_index
  PUBLIC saiplan_storage
  PRIVATE Crc32c::crc32c libdeflate::libdeflate_shared saiplan_dep::zstd)
