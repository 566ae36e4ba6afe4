#include "server/network/reflection.h"

#include <grpcpp/server_context.h>

#include <list>
#include <string_view>

#include "base/mutex.h"

namespace saiplan::server {
namespace {

namespace hooks = grpc::experimental;

class OpenStreams final : public hooks::ServerInterceptorFactoryInterface {
 public:
  hooks::Interceptor* CreateServerInterceptor(hooks::ServerRpcInfo* call) override {
    const bool is_reflection = std::string_view(call->method()).starts_with("/grpc.reflection.");
    return is_reflection ? new Stream(*this, call->server_context()) : nullptr;
  }

 private:
  class Stream final : public hooks::Interceptor {
   public:
    Stream(OpenStreams& all, grpc::ServerContextBase* context) : all_(all), context_(context) {}

    void Intercept(hooks::InterceptorBatchMethods* batch) override {
      using enum hooks::InterceptionHookPoints;
      if (batch->QueryInterceptionHookPoint(POST_RECV_INITIAL_METADATA)) all_.Add(context_);
      if (batch->QueryInterceptionHookPoint(PRE_SEND_STATUS)) all_.Remove(context_);
      batch->Proceed();
    }

   private:
    OpenStreams& all_;
    grpc::ServerContextBase* const context_;
  };

  void Add(grpc::ServerContextBase* context) {
    const Lock lock(mutex_);
    open_.push_back(context);
    if (open_.size() <= kMaxReflectionStreams) return;
    open_.front()->TryCancel();
    open_.pop_front();
  }

  void Remove(grpc::ServerContextBase* context) {
    const Lock lock(mutex_);
    open_.remove(context);
  }

  Mutex mutex_;
  std::list<grpc::ServerContextBase*> open_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
};

}  // namespace

std::unique_ptr<hooks::ServerInterceptorFactoryInterface> LimitReflection() {
  return std::make_unique<OpenStreams>();
}

}  // namespace saiplan::server
