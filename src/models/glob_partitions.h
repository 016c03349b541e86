#pragma once

#include "models/partition.h"
#include "project/model.h"

namespace tidegate {

// The files that `partitions.glob` matches, and the partitions that they fall into.
class GlobListing {
 public:
  // `model` must outlive it. Nothing beneath the URIs in `own` is listed.
  static Result<GlobListing> list(const Model& model, const Template::Scope& scope, const Names& own);

  const std::string& pattern() const { return pattern_; }

  // The same while no file is added, removed or written again.
  std::string digest() const;

  // In the order of their paths.
  Partitions partitions() const;

 private:
  explicit GlobListing(const Model& model) : rules_(&model.partitions) {}
  Partition describe(const std::string& path, std::span<const Object> files) const;

  const PartitionRules* rules_;
  std::string pattern_;
  std::string uri_;   // Of the folder in which the wildcards start, as it is written.
  std::string path_;  // The same, with no bucket.
  std::vector<Object> files_;
  std::vector<size_t> lengths_;  // For each file, how much of its path is that of its partition.
};

}  // namespace tidegate
