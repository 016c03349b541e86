#include "models/glob_partitions.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/interrupt.h"
#include "sources/files/glob.h"
#include "sources/files/ledger.h"

namespace tidegate {
namespace {

using Grouping = PartitionRules::Grouping;

constexpr size_t none = std::string::npos;

// How much of `path` names its partition. In `file` mode a folder can match too, and then stands for all that it holds.
size_t partition_length(const Glob& glob, std::string_view path, Grouping grouping, bool folders_match) {
  if (glob.matches(path)) return grouping == Grouping::file ? path.size() : path.contains('/') ? path.rfind('/') : 0;
  for (size_t slash = 0; folders_match && (slash = path.find('/', slash + 1)) != none;) {
    if (glob.matches(path.substr(0, slash))) return slash;
  }
  return none;
}

std::string beneath(const std::string& folder, const std::string& name) {
  return folder.ends_with('/') ? folder + name : join_path(folder, name);
}

}  // namespace

Result<GlobListing> GlobListing::list(const Model& model, const Template::Scope& scope, const Names& own) {
  const PartitionRules& rules = model.partitions;
  GlobListing listing(model);
  std::string pattern = listing.pattern_ = trim(TG_TRY(rules.text.render_text(scope)));
  while (pattern.starts_with("./")) pattern.erase(0, 2);
  const size_t wildcard = pattern.find_first_of(R"(*?[{\)");
  if (wildcard != none && pattern.ends_with('/')) pattern.pop_back();
  const size_t slash = pattern.rfind('/', wildcard);
  const size_t scheme = pattern.find("://");
  if (pattern.empty() || (scheme != none && (slash == none || slash < scheme + 3)))
    return fail(ErrorKind::config, rules.origin + ": the glob is not a path within a folder or bucket",
                "write one such as s3://bucket/events/*/*.parquet");
  const std::string& uri = listing.uri_ = slash == none ? "" : pattern.substr(0, std::max<size_t>(slash, 1));
  const size_t root = scheme != none ? uri.find('/', scheme + 3) : uri.starts_with('/') ? 0 : none;
  listing.path_ = root != none ? uri.substr(root + 1) : scheme != none ? "" : uri;

  const std::string wildcards = pattern.substr(slash + 1);
  const Result<Glob> glob = Glob::parse(wildcards);
  if (!glob)
    return fail(ErrorKind::config, fmt::format("{}: the glob {}", rules.origin, glob.error().message),
                "it takes *, ?, [a-z], ** and {a,b}");
  const std::string location =
      scheme != none ? uri : (std::filesystem::path(model.folder) / uri).lexically_normal().string();
  const std::shared_ptr<Store> store = TG_TRY(within(rules.origin, open_store(location)));
  const bool folders_match = rules.grouping == Grouping::file && !wildcards.contains("**");
  Names skipped{"_temporary/"};
  std::string root_uri = store->uri("");
  if (!root_uri.ends_with('/')) root_uri += '/';
  for (const std::string& folder : own) {
    if (folder.starts_with(root_uri)) skipped.push_back(folder.substr(root_uri.size()) + "/");
  }

  bool is_fresh = false;
  const Micros time = now();
  for (Object& file : TG_TRY(store->find("", {.depth = folders_match ? SIZE_MAX : glob->depth()}))) {
    const size_t length = partition_length(*glob, file.path, rules.grouping, folders_match);
    const auto lies_in = [&](const std::string& folder) { return file.path.starts_with(folder); };
    if (length == none || file.path.contains("/_temporary/") || std::ranges::any_of(skipped, lies_in)) continue;
    if (!rules.start.empty() || !rules.end.empty()) {
      const std::string path = join_path(listing.path_, file.path);
      if (path < rules.start || (!rules.end.empty() && path >= rules.end)) continue;
    }
    is_fresh = is_fresh || file.modified > time - tick_of_file_times;
    listing.files_.push_back(std::move(file));
    listing.lengths_.push_back(length);
  }
  if (is_fresh && store->is_local()) TG_TRY(pause_for(tick_of_file_times));
  return listing;
}

std::string GlobListing::digest() const { return tidegate::digest(pattern_) + listing_digest(files_); }

Partition GlobListing::describe(const std::string& path, std::span<const Object> files) const {
  const std::string whole = join_path(path_, path);
  const std::string uri = beneath(uri_, path);
  Partition partition{.data = {{"path", whole.empty() ? "." : whole}, {"uri", uri.empty() ? "." : uri}},
                      .fingerprint = listing_digest(files)};
  const std::vector<std::string_view> segments = split(whole, '/');
  // As in Rill, the first does not count.
  for (size_t i = 1; rules_->grouping == Grouping::hive && i < segments.size(); ++i) {
    const size_t equals = segments[i].rfind('=');
    if (equals != none && equals > 0) partition.data[segments[i].substr(0, equals)] = segments[i].substr(equals + 1);
  }
  // Unlike Rill's, the key is without the files, or else one more of them would load the folder twice.
  partition.key = partition_key(partition.data);
  if (!rules_->lists_files || rules_->grouping == Grouping::file) return partition;
  Names paths;
  for (const Object& file : files) paths.push_back(join_path(path_, file.path));
  std::ranges::sort(paths);
  partition.data["files"] = paths;
  return partition;
}

Partitions GlobListing::partitions() const {
  std::map<std::string, std::vector<Object>> groups;
  for (size_t i = 0; i < files_.size(); ++i) groups[files_[i].path.substr(0, lengths_[i])].push_back(files_[i]);
  Partitions all;
  for (const auto& [path, files] : groups) all.push_back(describe(path, files));
  return all;
}

}  // namespace tidegate
