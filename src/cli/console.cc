#include "cli/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace tidegate::cli {
namespace {

bool is_terminal(int descriptor) {
  const char* kind = std::getenv("TERM");
  return ::isatty(descriptor) != 0 && (kind == nullptr || kind != std::string_view("dumb"));
}

std::unexpected<Error> output_error() {
  return fail("cannot write the output: " + std::generic_category().message(errno), "check where it is redirected to");
}

// Keeps line breaks, which DuckDB uses to point into the SQL.
std::string printable_lines(std::string_view text) {
  Names lines;
  for (const std::string_view line : split(text, '\n')) lines.push_back(printable(line));
  return join(lines, "\n");
}

}  // namespace

bool stderr_is_terminal() { return is_terminal(STDERR_FILENO); }

std::string paint(std::string_view text, Colour colour, int descriptor) {
  const char* no_colour = std::getenv("NO_COLOR");
  if (!is_terminal(descriptor) || (no_colour != nullptr && *no_colour != '\0')) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

Result<void> print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) return output_error();
  return {};
}

Result<void> flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) return output_error();
  return {};
}

void print_stderr(std::string_view text) {
  // Keeps the two streams in order when they share a terminal. A failure here shows again at the last flush.
  std::fflush(stdout);
  std::fwrite(text.data(), 1, text.size(), stderr);
}

std::string error_text(const Error& error, std::string_view label) {
  std::string text = fmt::format("{}: {}\n", paint(label, Colour::red, STDERR_FILENO), printable_lines(error.message));
  if (!error.hint.empty()) text += fmt::format("{:>{}}: {}\n", "hint", label.size(), printable(error.hint));
  return text;
}

std::string warning_text(std::string_view message) {
  return fmt::format("{}: {}\n", paint("warning", Colour::yellow, STDERR_FILENO), printable(message));
}

size_t display_width(std::string_view text) {
  // fmt knows which characters are wide, and tells by how much it pads.
  const size_t ample = text.size() * 2;
  return ample - (fmt::formatted_size("{:<{}}", text, ample) - text.size());
}

std::string align(const std::vector<Names>& rows, std::string_view indent) {
  std::vector<size_t> widths;
  for (const Names& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], display_width(printable(row[i])));
  }
  std::string text;
  for (const Names& row : rows) {
    text += indent;
    for (size_t i = 0; i < row.size(); ++i) {
      text += i + 1 < row.size() ? fmt::format("{:<{}}  ", printable(row[i]), widths[i]) : printable(row[i]);
    }
    text += '\n';
  }
  return text;
}

}  // namespace tidegate::cli
