#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/server_interceptor.h>

#include <list>
#include <string_view>

#include "base/mutex.h"

namespace saiplan::server {

inline constexpr size_t kMaxReflectionStreams = 64;

// Reflection needs no token, and each of its streams holds a thread while it is open. With this,
// new streams push out old ones, so that idle ones cannot take the threads of requests.
class ReflectionLimit final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* call) override {
    const bool is_reflection = std::string_view(call->method()).starts_with("/grpc.reflection.");
    return is_reflection ? new Stream(*this, call->server_context()) : nullptr;
  }

 private:
  class Stream final : public grpc::experimental::Interceptor {
   public:
    Stream(ReflectionLimit& all, grpc::ServerContextBase* context) : all_(all), context_(context) {}

    void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
      using enum grpc::experimental::InterceptionHookPoints;
      if (batch->QueryInterceptionHookPoint(POST_RECV_INITIAL_METADATA)) all_.Add(context_);
      if (batch->QueryInterceptionHookPoint(PRE_SEND_STATUS)) all_.Remove(context_);
      batch->Proceed();
    }

   private:
    ReflectionLimit& all_;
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

}  // namespace saiplan::server
