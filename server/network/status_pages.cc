#include "server/network/status_pages.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <deque>
#include <thread>

namespace saiplan::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr size_t kMaxConnections = 64;

struct Conversation {
  explicit Conversation(tcp::socket socket) : socket(std::move(socket)) {}
  tcp::socket socket;
  boost::beast::flat_buffer buffer;
  http::request<http::empty_body> request;
  http::response<http::string_body> response;
};

class Pages final : public StatusPages {
 public:
  Pages(Address& address, Content content)
      : content_(std::move(content)),
        acceptor_(io_,
                  *tcp::resolver(io_).resolve(address.host, std::to_string(address.port)).begin()) {
    address.port = acceptor_.local_endpoint().port();
    Accept();
    thread_ = std::jthread([this] { io_.run(); });
  }
  ~Pages() override { io_.stop(); }

 private:
  void Accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (error) {
        pause_.expires_after(std::chrono::milliseconds(100));
        pause_.async_wait([this](error_code) { Accept(); });
        return;
      }
      Answer(std::make_shared<Conversation>(std::move(socket)));
      Accept();
    });
  }

  void Answer(const std::shared_ptr<Conversation>& conversation) {
    // New connections push out old ones, so that idle ones cannot lock a probe out.
    recent_.push_back(conversation);
    if (recent_.size() > kMaxConnections) {
      if (const auto oldest = recent_.front().lock()) oldest->socket.close();
      recent_.pop_front();
    }
    http::async_read(conversation->socket, conversation->buffer, conversation->request,
                     [this, conversation](error_code error, size_t) {
                       if (error) return;
                       Fill(conversation->request.target(), conversation->response);
                       http::async_write(conversation->socket, conversation->response,
                                         [conversation](error_code, size_t) {});
                     });
  }

  void Fill(std::string_view target, http::response<http::string_body>& response) const {
    const std::string_view path = target.substr(0, target.find('?'));
    if (path == "/metrics") {
      response.body() = content_.metrics();
    } else if (path == "/livez" || (path == "/readyz" && content_.is_ready())) {
      response.body() = "ok\n";
    } else {
      response.result(path == "/readyz" ? http::status::service_unavailable
                                        : http::status::not_found);
    }
    response.set(http::field::content_type, "text/plain; version=0.0.4");
    response.keep_alive(false);
    response.prepare_payload();
  }

  const Content content_;
  asio::io_context io_{1};
  tcp::acceptor acceptor_;
  asio::steady_timer pause_{io_};
  std::deque<std::weak_ptr<Conversation>> recent_;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<StatusPages>> StatusPages::Start(Address& address,
                                                                Content content) try {
  return std::make_unique<Pages>(address, std::move(content));
} catch (const boost::system::system_error& error) {
  return absl::UnavailableError(
      absl::StrCat("cannot listen on ", address.ToString(), ": ", error.code().message()));
}

}  // namespace saiplan::server
