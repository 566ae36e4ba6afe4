#include "server/network/authenticator.h"

#include <gtest/gtest.h>

namespace saiplan::server {
namespace {

bool MayListen(const std::string& address, Config config = {}) {
  config.listen = address;
  config.allow = {"/data"};
  return Authenticator::Create(config).ok();
}

TEST(AccessTest, OnlyLoopbackIsOpenByDefault) {
  for (const char* address : {"127.0.0.1:1", "127.8.8.8:1", "[::1]:1", "localhost:1"}) {
    EXPECT_TRUE(MayListen(address)) << address;
  }
  for (const char* address : {"0.0.0.0:1", "[::]:1", "0:1", ":1", "10.0.0.1:1",
                              "127.0.0.1.example:1", "localhost.example:1"}) {
    EXPECT_FALSE(MayListen(address)) << address;
  }
}

TEST(AccessTest, BeyondLoopbackTakesTlsWithAuthenticationOrTheFlag) {
  EXPECT_FALSE(MayListen("0.0.0.0:1", {.tls_cert = "c", .tls_key = "k"}));
  EXPECT_TRUE(MayListen("0.0.0.0:1", {.tls_cert = "c", .tls_key = "k", .tls_client_ca = "a"}));
  EXPECT_TRUE(MayListen("0.0.0.0:1", {.insecure_open_to_network = true}));
}

}  // namespace
}  // namespace saiplan::server
