#pragma once

#include <functional>
#include <memory>

#include "base/private_folder.h"
#include "base/process.h"
#include "sources/source.h"

namespace tidegate {

// A Singer tap's program, and the private files that it is given.
class Tap {
 public:
  struct Listener {
    // The line is followed by JsonTape::padding readable bytes.
    std::function<Result<void>(std::string_view line)> on_line;
    std::function<Result<void>()> on_pause;  // After each piece of output, and often while there is none.
  };

  // `spec` must outlive it.
  static Result<Tap> open(const SourceSpec& spec);

  Result<std::string> discover();

  // A file for its next run: "catalog.json" or "state.json". A tap may read its state again while it runs.
  Result<std::string> give(const std::string& name, std::string_view text) const { return folder_->write(name, text); }

  // Runs it to its end, with `arguments` after its config. A failure has its last words.
  Result<void> run(const Names& arguments, const Listener& listener);

  // That of the last run, unless that had to be ended.
  std::optional<int> exit_status() const { return exit_status_; }

  // With the config's secrets blotted out.
  std::string redact(std::string text) const;

 private:
  explicit Tap(const SourceSpec& spec) : spec_(&spec) {}

  // `take` is given all output that it has not used up, and told when there will be no more.
  Result<void> watch(const Names& arguments, const std::function<Result<void>(std::string&, bool)>& take);
  Result<void> follow(Process& process, const std::function<Result<void>(std::string&, bool)>& take);
  void learn_secrets();

  const SourceSpec* spec_;
  std::shared_ptr<PrivateFolder> folder_;
  std::string config_path_;
  Names secrets_;
  std::optional<int> exit_status_;
};

}  // namespace tidegate
