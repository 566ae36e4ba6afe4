# RocksDB is static because binding its shared library's symbols slows every start.
saiplan_library(storage
  PUBLIC saiplan_cql
  PRIVATE Arrow::arrow_shared Boost::url nlohmann_json::nlohmann_json OpenSSL::SSL
          RocksDB::rocksdb absl::random_random saiplan_dep::xxhash)
