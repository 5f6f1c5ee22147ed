// One thread waits on the client and on the jobs. All compiling is done in jobs, so an edit is read at once,
// and stops what was begun for the text before it.
#include "tools/lsp/server.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <charconv>
#include <list>
#include <map>
#include <utility>

#include "base/error.h"
#include "driver/temporary_folder.h"
#include "tools/json_depth.h"
#include "tools/lsp/analysis.h"
#include "tools/lsp/job.h"

namespace safecuda::lsp {
namespace {

enum class Failure : int32_t {
  Parse = -32700,
  BadRequest = -32600,
  NoMethod = -32601,
  BadParameters = -32602,
  NotInitialized = -32002,
  Cancelled = -32800,
  Outdated = -32801
};

void send(Json message) {
  message["jsonrpc"] = "2.0";
  const std::string body = report::dump(message);
  fmt::print("Content-Length: {}\r\n\r\n{}", body.size(), body);
  std::fflush(stdout);
}

void reply(const Json& id, const Json& result) { send({{"id", id}, {"result", result}}); }

void refuse(const Json& id, Failure code, std::string_view message) {
  send({{"id", id}, {"error", {{"code", static_cast<int>(code)}, {"message", message}}}});
}

// Takes the first whole message's body off the bytes that have arrived.
std::optional<std::string> take_message(std::string& bytes) {
  constexpr std::string_view kLength = "\ncontent-length:";
  const size_t headers = bytes.find("\r\n\r\n");
  if (headers == std::string::npos) return std::nullopt;
  // As in HTTP, a field's name may be in any case, and any spaces may follow it.
  std::string fields = "\n";
  for (const unsigned char c : bytes.substr(0, headers)) {
    if (c != ' ' && c != '\t') fields += static_cast<char>(std::tolower(c));
  }
  const size_t field = fields.find(kLength);
  size_t length = 0;
  if (field == std::string::npos ||
      std::from_chars(&fields[field + kLength.size()], &fields[fields.size()], length).ec != std::errc()) {
    throw UsageError("a message has no Content-Length: `safecuda lsp` is for an editor to start");
  }
  if (bytes.size() - headers - 4 < length) return std::nullopt;
  std::string body = bytes.substr(headers + 4, length);
  bytes.erase(0, headers + 4 + length);
  return body;
}

Json capabilities() {
  constexpr int kWholeText = 1;
  return {{"textDocumentSync", {{"openClose", true}, {"change", kWholeText}, {"save", true}}},
          {"hoverProvider", true},
          {"definitionProvider", true},
          {"inlayHintProvider", true},
          {"codeActionProvider", {{"codeActionKinds", {"quickfix"}}}}};
}

class Server {
 public:
  explicit Server(const Options& options) : settings_{options, library_.path()} {}

  bool run() {
    for (std::string input; !has_exited_;) {
      std::vector<pollfd> streams = {{STDIN_FILENO, POLLIN, 0}};
      for (const Task& task : tasks_) streams.push_back({task.job.descriptor(), POLLIN, 0});
      if (poll(streams.data(), streams.size(), -1) < 0) continue;
      if (streams[0].revents == 0) {
        advance_tasks(std::span(streams).subspan(1));
        continue;
      }
      if (!read_more(STDIN_FILENO, input)) break;
      for (std::optional<std::string> body; !has_exited_ && (body = take_message(input));) receive(*body);
      start_reviews();
    }
    return phase_ == Phase::ShutDown;
  }

 private:
  enum class Phase : uint8_t { New, Serving, ShutDown };

  struct OpenDocument {
    Document document;
    Json version;
    bool is_stale = true;          // No review of this text has begun.
    std::optional<Json> review{};  // Of this text.
    std::vector<Json> requests{};  // That wait for it.
  };

  struct Task {
    Task(std::string uri, Json request, const std::function<std::string()>& work)
        : uri(std::move(uri)), request(std::move(request)), job(work) {}

    std::string uri;
    Json request;  // Null for a review.
    Job job;
  };

  void receive(const std::string& body) {
    if (is_too_deep(body))
      return refuse(nullptr, Failure::Parse,
                    fmt::format("the message is nested more than {} deep", kMaxJsonDepth));
    const Json message = Json::parse(body, nullptr, false);
    if (message.is_discarded()) return refuse(nullptr, Failure::Parse, "the message is not JSON");
    if (!message.is_object()) return refuse(nullptr, Failure::BadRequest, "the message is not an object");
    const bool is_response = message.contains("result") || message.contains("error");
    if (is_response && !message.contains("method")) return;
    const Json id = message.value("id", Json());
    if (message.contains("id") && !id.is_number() && !id.is_string())
      return refuse(nullptr, Failure::BadRequest, "a request's `id` is a number or a string");
    if (!message.value("method", Json()).is_string())
      return refuse(id, Failure::BadRequest, "the message names no method");
    try {
      message.contains("id") ? answer(message)
                             : notice(message.at("method"), message.value("params", Json::object()));
    } catch (const Json::exception& error) {
      if (message.contains("id")) refuse(message["id"], Failure::BadParameters, error.what());
    }
  }

  void notice(const std::string& method, const Json& parameters) {
    if (method == "exit") has_exited_ = true;
    if (phase_ != Phase::Serving) return;
    if (method == "$/cancelRequest") cancel(parameters.at("id"));
    if (!method.starts_with("textDocument/did")) return;
    const Json& identity = parameters.at("textDocument");
    const std::string uri = identity.at("uri");
    if (method == "textDocument/didOpen") {
      set_text(uri, identity.at("text"), identity.at("version"));
    } else if (method == "textDocument/didChange" && !parameters.at("contentChanges").empty()) {
      set_text(uri, parameters["contentChanges"].back().at("text"), identity.at("version"));
    } else if (method == "textDocument/didClose") {
      forget(uri);
      send({{"method", "textDocument/publishDiagnostics"},
            {"params", {{"uri", uri}, {"diagnostics", Json::array()}}}});
    } else if (method == "textDocument/didSave") {
      outdate_all_but(uri);
    }
  }

  // Imports are read from disk, so the other documents may have changed with one that is saved.
  void outdate_all_but(const std::string& saved) {
    for (auto& [uri, open] : documents_) {
      if (uri == saved) continue;
      open.is_stale = true;
      open.review.reset();
    }
    if (client_refreshes_hints_) send({{"id", ++requests_sent_}, {"method", "workspace/inlayHint/refresh"}});
  }

  void set_text(const std::string& uri, std::string text, const Json& version) {
    forget(uri);
    documents_[uri] = {{uri, std::move(text)}, version};
  }

  // Every request gets an answer, even one that is given up.
  void forget(const std::string& uri, Failure code = Failure::Outdated,
              std::string_view reason = "the document has changed") {
    const auto outdate = [&](const Json& request) {
      if (!request.is_null()) refuse(request["id"], code, reason);
      return true;
    };
    tasks_.remove_if([&](const Task& task) { return task.uri == uri && outdate(task.request); });
    if (const auto open = documents_.extract(uri)) {
      for (const Json& request : open.mapped().requests) outdate(request);
    }
  }

  void cancel(const Json& id) {
    const auto is_it = [&](const Json& request) { return !request.is_null() && request["id"] == id; };
    size_t count = tasks_.remove_if([&](const Task& task) { return is_it(task.request); });
    for (auto& entry : documents_) count += std::erase_if(entry.second.requests, is_it);
    if (count > 0) refuse(id, Failure::Cancelled, "cancelled");
  }

  void answer(const Json& request) {
    const std::string method = request.at("method");
    const Json& id = request["id"];
    if (phase_ == Phase::ShutDown) return refuse(id, Failure::BadRequest, "the server has been shut down");
    if (method == "initialize") {
      phase_ = Phase::Serving;
      const Json::json_pointer refreshes("/params/capabilities/workspace/inlayHint/refreshSupport");
      client_refreshes_hints_ = request.contains(refreshes) && request[refreshes] == true;
      return reply(id, {{"capabilities", capabilities()}, {"serverInfo", {{"name", "safecuda"}}}});
    }
    if (phase_ == Phase::New) return refuse(id, Failure::NotInitialized, "`initialize` must come first");
    if (method == "shutdown") {
      phase_ = Phase::ShutDown;
      while (!documents_.empty())
        forget(std::string(documents_.begin()->first), Failure::Cancelled, "the server is shutting down");
      return reply(id, nullptr);
    }
    const bool is_about_a_name = method == "textDocument/hover" || method == "textDocument/definition";
    if (!is_about_a_name && method != "textDocument/inlayHint" && method != "textDocument/codeAction") {
      return refuse(id, Failure::NoMethod, "safecuda does not do " + method);
    }
    const Json& parameters = request.at("params");
    const auto found = documents_.find(parameters.at("textDocument").at("uri"));
    if (found == documents_.end()) return reply(id, nullptr);
    OpenDocument& open = found->second;
    if (is_about_a_name) {
      const Json& position = parameters.at("position");
      start(found->first, request, [&] { return look_up(open.document, position, settings_); });
    } else if (lines_of(parameters.at("range")); open.review) {
      answer_from(*open.review, request);
    } else {
      open.requests.push_back(request);
    }
  }

  static std::pair<int, int> lines_of(const Json& range) {
    return {range.at("start").at("line"), range.at("end").at("line")};
  }

  static void answer_from(const Json& review, const Json& request) {
    const bool wants_hints = request["method"] == "textDocument/inlayHint";
    const auto [first, last] = lines_of(request["params"]["range"]);
    Json items = Json::array();
    for (Json item : review[wants_hints ? "hints" : "actions"]) {
      const auto [from, to] = lines_of(
          wants_hints ? Json{{"start", item["position"]}, {"end", item["position"]}} : item["range"]);
      item.erase("range");
      if (from <= last && first <= to) items.push_back(std::move(item));
    }
    reply(request["id"], items);
  }

  void start(const std::string& uri, const Json& request, const std::function<Json()>& work) {
    tasks_.emplace_back(uri, request, [&] {
      try {
        return report::dump(work());
      } catch (const UsageError& error) {
        return report::dump(failed_review(error.what()));
      } catch (const std::exception& error) {
        return report::dump(failed_review(fmt::format("a bug in safecuda: {}", error.what())));
      }
    });
  }

  void start_reviews() {
    for (auto& [uri, open] : documents_) {
      if (!std::exchange(open.is_stale, false)) continue;
      tasks_.remove_if([&](const Task& task) { return task.uri == uri && task.request.is_null(); });
      start(uri, nullptr, [&] { return review(open.document, settings_); });
    }
  }

  void advance_tasks(std::span<const pollfd> streams) {
    auto task = tasks_.begin();
    for (const pollfd& stream : streams) {
      const bool has_ended = stream.revents != 0 && task->job.advance();
      if (has_ended) finish(*task);
      task = has_ended ? tasks_.erase(task) : std::next(task);
    }
  }

  void finish(const Task& task) {
    Json result = Json::parse(task.job.result(), nullptr, false);
    if (result.is_discarded()) result = failed_review("a bug in safecuda: it crashed");
    if (!task.request.is_null()) {
      return reply(task.request["id"],
                   result[task.request["method"] == "textDocument/hover" ? "hover" : "definition"]);
    }
    OpenDocument& open = documents_.at(task.uri);
    send(
        {{"method", "textDocument/publishDiagnostics"},
         {"params", {{"uri", task.uri}, {"version", open.version}, {"diagnostics", result["diagnostics"]}}}});
    for (const Json& request : std::exchange(open.requests, {})) answer_from(result, request);
    open.review = std::move(result);
  }

  driver::TemporaryFolder library_{"safecuda-std"};  // It outlasts the tasks, which write there.
  Settings settings_;
  std::map<std::string, OpenDocument> documents_;
  std::list<Task> tasks_;
  int requests_sent_ = 0;
  bool client_refreshes_hints_ = false;
  Phase phase_ = Phase::New;
  bool has_exited_ = false;
};

}  // namespace

bool serve(const Options& options) { return Server(options).run(); }

}  // namespace safecuda::lsp
