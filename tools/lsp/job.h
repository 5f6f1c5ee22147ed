// Work in a process of its own, so that it can be stopped at any moment, and cannot take the server down.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

namespace safecuda::lsp {

// Appends what a stream has ready. False at its end.
bool read_more(int descriptor, std::string& bytes);

class Job {
 public:
  explicit Job(const std::function<std::string()>& work);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();  // Stops it.

  int descriptor() const { return pipe_; }
  // Call it when the descriptor is ready. True once the work has ended, with its result or, if it crashed,
  // without.
  bool advance() { return !read_more(pipe_, result_); }
  const std::string& result() const { return result_; }

 private:
  pid_t process_ = 0;
  int pipe_ = 0;
  std::string result_;
};

}  // namespace safecuda::lsp
