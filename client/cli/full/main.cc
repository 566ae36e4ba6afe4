#include "client/cli/commands.h"
#include "client/engine/local_client.h"
#include "server/network/serve.h"

int main(int argc, char** argv) {
  using namespace saiplan;
  return cli::Main({.open_local = OpenFullClient,
                    .connect = Client::Connect,
                    .serve = server::Serve,
                    .serve_parent = server::ServeParent,
                    .write_rows =
                        [](const cli::Job& job, Client& client) {
                          return job.flags.command == "export" ? cli::Export(job, client)
                                                               : cli::Scan(job, client);
                        }},
                   argc, argv);
}
