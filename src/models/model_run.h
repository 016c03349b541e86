#pragma once

#include "models/partition.h"
#include "project/project.h"
#include "run/observer.h"

namespace tidegate {

class Cluster;

struct ModelOptions {
  bool full = false;
  bool dry_run = false;
  bool accepts_change = false;  // A person has asked, so `change_mode: manual` does not hold the run up.
  Names partitions;             // Unless none, only these run. With the next, the errored ones too.
  bool errored = false;
  int threads = 1;
  std::optional<Micros> session;  // For the record.
  Cluster* cluster = nullptr;     // Unless null, it runs the partitions.
};

// Brings a model up to date from its inputs as they are, and records the run in the bucket. A failure is in the record.
RunRecord run_model(const Project& project, const Model& model, const ModelOptions& options, Observer& observer);

// As the next run would find them. If their source cannot be listed, as the last one left them, with a warning.
Result<Partitions> list_partitions(const Project& project, const Model& model, int threads, Names& warnings);

// The models that `chosen` read, at any distance, and that have never been built.
Result<std::vector<const ModelEntry*>> unbuilt_upstream(const Project& project,
                                                        const std::vector<const ModelEntry*>& chosen);

}  // namespace tidegate
