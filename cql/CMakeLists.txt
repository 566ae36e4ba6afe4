saiplan_library(cql PUBLIC saiplan_base PRIVATE saiplan_dep::gmp ICU::uc simdutf::simdutf)
