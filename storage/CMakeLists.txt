# RocksDB is static because binding its shared library's symbols slows every start.
saiplan_library(storage
  ROOMS file cache request ring listing sidecar sources
  PUBLIC saiplan_cql
  PRIVATE Boost::url nlohmann_json::nlohmann_json OpenSSL::SSL RocksDB::rocksdb absl::random_random)
saiplan_library(bucket ROOMS bucket PUBLIC saiplan_storage PRIVATE Arrow::arrow_shared aws-cpp-sdk-s3 aws-cpp-sdk-core OpenSSL::Crypto absl::random_random)
