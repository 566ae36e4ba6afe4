// Handles, and the requests and pins inside them. The harness writes their checksums.
#include <array>

#include "base/digest.h"
#include "saiplan/wire/v1/envelope.pb.h"
#include "server/envelope.h"
#include "server/requests.h"
#include "storage/request/pin.h"
#include "tests/fuzz/target.h"
#include "tests/support/truth.h"

namespace saiplan::fuzz {
namespace {

using server::Envelope;

constexpr size_t kSealHeaderSize = 7;

std::string WithChecksum(std::string_view input) {
  std::string sealed(input);
  if (sealed.size() < kSealHeaderSize) return sealed;
  std::string checksum;
  AppendLittle<uint32_t>(Checksum(input.substr(kSealHeaderSize), static_cast<uint8_t>(input[2])),
                         checksum);
  return sealed.replace(kSealHeaderSize - checksum.size(), checksum.size(), checksum);
}

void RunSources(std::string_view input) { storage::Pin::Decode(input).IgnoreError(); }

void RunPin(std::string_view input) {
  wire::v1::Pin pin;
  if (FromEnvelope(Envelope::kPin, WithChecksum(input), pin).ok()) RunSources(pin.sources());
}

void RunRequest(std::string_view input) {
  static const auto& schema = *new cql::Schema(cql::FixtureSchema("types_nb"));
  v1::PlanRequest request;
  if (!FromEnvelope(Envelope::kRequest, WithChecksum(input), request).ok()) return;
  RunPin(request.pin());
  server::ToSourceRequest(request).IgnoreError();
  server::ToPlanOptions(request).IgnoreError();
  server::ToScanOptions(request.read(), schema).IgnoreError();
  const absl::StatusOr<cql::Expression> expression = server::ToExpression(request);
  if (expression.ok()) cql::Bind(*expression, schema).IgnoreError();
}

void RunHandle(std::string_view input) {
  wire::v1::Handle handle;
  if (FromEnvelope(Envelope::kHandle, WithChecksum(input), handle).ok())
    RunRequest(handle.request());
}

constexpr std::array kLayers = {RunSources, RunPin, RunRequest, RunHandle};

// A seed for each of kLayers. With a schema, the inner ones are large enough to be compressed.
void AddSeeds(const std::string& schema, const v1::Expression& tree,
              std::vector<std::string>& seeds) {
  wire::v1::Pin pin;
  pin.set_sources(storage::Pin{.sources = {"/data"}, .schema = schema, .nodes = {1}}.Encode());
  v1::PlanRequest request;
  request.set_pin(ToEnvelope(Envelope::kPin, pin));
  request.set_filter("c_int > 30");
  *request.mutable_expression() = tree;
  request.mutable_read()->add_columns("writetime(c_text)");
  wire::v1::Handle handle;
  handle.set_request(ToEnvelope(Envelope::kRequest, request));
  handle.add_replicas("node1");
  seeds.insert(seeds.end(),
               {Seed(0, pin.sources()), Seed(1, request.pin()), Seed(2, handle.request()),
                Seed(3, ToEnvelope(Envelope::kHandle, handle))});
}

}  // namespace

Target HandleTarget() {
  std::vector<std::string> seeds;
  AddSeeds(cql::ReadWhole(cql::FixturePath("types_nb/schema.cql")), {}, seeds);
  for (const cql::Column& column : cql::FixtureSchema("types_nb").columns) {
    v1::Expression tree;
    tree.set_op(v1::Expression::OP_IN);
    tree.mutable_selector()->set_column(column.name);
    v1::Literal* literal = tree.add_literals();
    (column.type->IsNested() ? literal->mutable_list()->add_elements() : literal)->set_integer(7);
    AddSeeds("", tree, seeds);
  }
  return {seeds, [](std::string_view input) {
            const auto run = Pick(kLayers, input);
            run(input);
          }};
}

}  // namespace saiplan::fuzz
