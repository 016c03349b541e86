#pragma once

#include <map>
#include <mutex>

#include "schedule/runnable.h"
#include "schedule/session_log.h"
#include "server/status_reader.h"

namespace tidegate::web {

// A pipeline, a model or a workflow. It points into its catalogue.
struct Asset {
  Runnable::Kind kind = Runnable::Kind::pipeline;
  std::string name;
  std::string file;  // Beneath the project's folder.
  Result<Runnable> runnable;
  const Pipeline* home = nullptr;  // Null for a workflow, and for a pipeline that cannot be read.
  const Model* model = nullptr;    // Null unless it is one that can be read.
};

// What the bucket says of an asset. Whatever went wrong in asking is among its problems.
struct Condition {
  PipelineStatus status;
  std::vector<std::pair<std::string, std::shared_ptr<const RunRecord>>> runs;  // By record name, newest first.
  std::vector<SessionRecord> sessions;                                         // Of a workflow, likewise.
  Names inputs;                                                                // Of a model, by their titles.

  Names lost_inputs;          // Those that it last ran with, and that the project no longer has.
  bool is_redefined = false;  // Since it last ran.

  std::string stamp;
  size_t history = 0;
  Micros read_at = 0;
};

// A project as its files were at one time. Threads may share it.
class Catalogue {
 public:
  // `statuses` must outlive it.
  static Result<std::shared_ptr<const Catalogue>> open(const std::string& folder, std::string version,
                                                       StatusReader& statuses);
  Catalogue(Project project, std::string version, StatusReader& statuses);

  const Project& project() const { return project_; }
  const std::string& version() const { return version_; }
  const std::vector<Asset>& assets() const { return assets_; }
  Result<const Asset*> find(Runnable::Kind kind, const std::string& name) const;

  // The asset that writes the table of that title, or null.
  const Asset* owner_of(const std::string& title) const;

  // One for each bucket that any asset has.
  const std::map<std::string, Result<std::shared_ptr<Store>>>& stores() const { return stores_; }

  // Changes with each of its runs, and takes a listing or two.
  std::string stamp(const Asset& asset) const;

  // With at least `history` runs or sessions. It is read again once its stamp changes, or it is older than `max_age`.
  std::shared_ptr<const Condition> condition(const Asset& asset, size_t history, Micros max_age) const;

 private:
  Result<void> read(const Asset& asset, const Condition& before, Condition& condition) const;

  Project project_;
  std::string version_;
  StatusReader& statuses_;
  std::vector<Asset> assets_;
  std::map<std::string, Result<std::shared_ptr<Store>>> stores_;
  mutable std::mutex mutex_;
  mutable std::map<const Asset*, std::shared_ptr<const Condition>> conditions_;
};

// "shop.orders", or a model's name.
std::string title_of(const Asset& asset, const std::string& table);

}  // namespace tidegate::web
