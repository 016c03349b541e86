#pragma once

#include "advice/choice.h"
#include "run/observer.h"

// `sync` and `init`: from a database's URL to a lake, or to a project.
namespace tidegate {

struct SyncRequest {
  std::string url;
  std::string lake;  // May be empty for `init`.
  Names tables;      // None means all.
  bool may_make_slot = false;
  bool full = false;  // Chooses and loads those tables anew.
  bool dry_run = false;
  int threads = 1;
  std::function<void(const Choice&)> on_choice;  // Hears of each new one, before anything is loaded.
};

struct Synced {
  std::vector<Choice> choices;  // Of the tables that were run.
  RunRecord run;
};

Result<Synced> sync_database(const SyncRequest& request, Observer& observer);

struct Initialised {
  std::string pipeline;
  std::vector<Choice> choices;
  Names written;    // Files, from the project's folder.
  Names variables;  // That have to be set.
};

// Writes no file that is there already, and nothing at all if the pipeline's is. With a lake that `sync` has loaded,
// the project goes on from there.
Result<Initialised> init_project(const SyncRequest& request, const std::string& folder);

// The JSON Schema of each kind of file.
const std::map<std::string, std::string_view>& file_schemas();

}  // namespace tidegate
