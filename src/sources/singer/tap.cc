#include "sources/singer/tap.h"

#include <fmt/format.h>

#include <fstream>
#include <ranges>

#include "base/interrupt.h"
#include "base/secrets.h"
#include "sources/padded_lines.h"

namespace tidegate {
namespace {

constexpr size_t longest_line = size_t{64} << 20;
constexpr size_t most_catalog_bytes = size_t{256} << 20;
constexpr size_t most_config_bytes = size_t{8} << 20;
constexpr size_t last_lines = 12;
constexpr size_t longest_shown_line = 400;

std::string last_words(std::string_view errors) {
  Names lines;
  const std::vector<std::string_view> all = split(errors, '\n');
  for (const std::string_view line : std::views::reverse(all)) {
    if (trim(line).empty() || lines.size() == last_lines) continue;
    const std::string_view shown = utf8_prefix(trim(line), longest_shown_line);
    lines.insert(lines.begin(), fmt::format("  | {}{}", printable(shown), shown == trim(line) ? "" : "..."));
  }
  return lines.empty() ? "" : "; its last words:\n" + join(lines, "\n");
}

}  // namespace

Result<Tap> Tap::open(const SourceSpec& spec) {
  Tap tap(spec);
  tap.folder_ = TG_TRY(PrivateFolder::make());
  const TapSettings& settings = spec.singer;
  tap.config_path_ =
      settings.config_file.empty() ? TG_TRY(tap.give("config.json", settings.config)) : settings.config_file;
  tap.learn_secrets();
  return tap;
}

// From the file, to which a tap may have written new tokens. If it cannot be read, the tap cannot read it either.
void Tap::learn_secrets() {
  std::ifstream file(config_path_, std::ios::binary);
  std::string text;
  for (std::string block(65536, '\0'); file && text.size() <= most_config_bytes;)
    text.append(block, 0, file.read(block.data(), std::ssize(block)).gcount());
  collect_secrets(parse_json(text).value_or(Json()), secrets_);
  for (const std::string& word : spec_->singer.command) collect_secrets(word, secrets_);
}

std::string Tap::redact(std::string text) const { return without_secrets(std::move(text), secrets_); }

Result<void> Tap::follow(Process& process, const std::function<Result<void>(std::string&, bool)>& take) {
  std::string output;
  for (Micros silence = 0; !process.ending();) {
    TG_TRY(check_interrupt());
    const size_t before = output.size();
    const Micros start = steady_now();
    TG_TRY(within("the tap", process.read(output, one_second / 10), "check that it is executable, and its first line"));
    silence = output.size() > before ? 0 : silence + steady_now() - start;
    if (silence > spec_->singer.timeout) {
      return fail(
          fmt::format("the tap has sent nothing for {}, and was stopped", format_duration(spec_->singer.timeout)),
          "nothing is lost: run again, and raise `source.timeout` if it needs longer");
    }
    TG_TRY(take(output, false));
  }
  const auto [status, signal] = *process.ending();
  if (signal == 0) exit_status_ = status;
  if (signal == 0 && status == 0) return take(output, true);
  return fail(signal != 0 ? fmt::format("the tap was killed by signal {}", signal)
                          : fmt::format("the tap exited with status {}", status),
              "nothing is lost: the next run goes on from the last saved state");
}

Result<void> Tap::watch(const Names& arguments, const std::function<Result<void>(std::string&, bool)>& take) {
  Names words = spec_->singer.command;
  words.insert(words.end(), {"--config", config_path_});
  words.insert(words.end(), arguments.begin(), arguments.end());
  exit_status_.reset();
  const Result<std::unique_ptr<Process>> process = Process::start(words, spec_->folder);
  if (!process && process.error().kind == ErrorKind::not_found) {
    return fail(ErrorKind::config, spec_->origin + ": " + redact(process.error().message),
                "install the tap, as with `pipx install`, or write its path; a list in `tap` gives it arguments");
  }
  if (!process) return std::unexpected(process.error());
  Result<void> done = follow(**process, take);
  if (done || done.error().kind != ErrorKind::failed) return done;
  // What it wrote just before a bad line may still be on its way.
  std::string ignored;
  for (int i = 0; i < 3 && !(*process)->ending() && (*process)->read(ignored, one_second / 50); ++i) ignored.clear();
  learn_secrets();
  done.error().message = redact(done.error().message) + last_words(redact((*process)->last_errors()));
  return done;
}

Result<std::string> Tap::discover() {
  std::string catalog;
  Result<void> done = watch({"--discover"}, [&](std::string& output, bool is_all) -> Result<void> {
    if (output.size() > most_catalog_bytes)
      return fail("the catalog is larger than 256 MiB", "filter it in the tap's config");
    if (is_all) catalog = std::move(output);
    return {};
  });
  if (done) return catalog;
  if (done.error().kind != ErrorKind::failed) return std::unexpected(done.error());
  if (exit_status_)
    done.error().hint = "check `source.config`; for a tap that has no --discover, set `source.discover: false`";
  return std::unexpected(within("discovery failed", done).error());
}

Result<void> Tap::run(const Names& arguments, const Listener& listener) {
  size_t searched = 0;
  return watch(arguments, [&](std::string& output, bool is_all) -> Result<void> {
    if (is_all && !output.empty()) output += '\n';
    searched = TG_TRY(take_padded_lines(output, searched, listener.on_line));
    if (searched > longest_line)
      return fail("the tap sent a line longer than 64 MiB", "leave out the field that is so large");
    return listener.on_pause();
  });
}

}  // namespace tidegate
