// The program `saiplan-sql`. No other loads DuckDB, so no server does.
#include "client/cli/commands.h"
#include "client/engine/local_client.h"

int main(int argc, char** argv) {
  using namespace saiplan;
  return cli::Main({.open_local = OpenFullClient, .sql = cli::Sql}, argc, argv);
}
