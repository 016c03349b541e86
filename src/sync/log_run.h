#pragma once

#include <map>
#include <set>
#include <vector>

#include "sources/change_log.h"
#include "sync/table_steps.h"

namespace tidegate {

// The part of a run in which `log_based` tables catch up with the source's log, all from one stream.
class LogRun {
 public:
  // Where tables without changes have got to, beyond what they have committed. `run --follow` keeps this from one
  // run to the next, so as not to commit every quiet table every few seconds.
  struct Coasting {
    struct Entry {
      Json committed;
      Json reached;
      Micros since = 0;
      int64_t bytes = 0;
    };
    std::map<std::string, Entry> tables;
  };

  struct Copy {
    const PipelineTable* spec;
    std::optional<Error> why;  // These two as TableRun takes them.
    TableRecord so_far;
  };

  // `all` are the pipeline's `log_based` tables, of which a run may have only some. `returning` are those that were
  // not in the pipeline when it last ran. `coasting` may be null. All must outlive it.
  LogRun(const DatabaseContext& context, const std::vector<PipelineTable>& all, std::set<std::string> returning,
         Coasting* coasting);

  // Each of `tables` ends with a report, or among those to be copied. After a failure of the stream as a whole, the
  // reports of those that it concerned have it too.
  Result<void> catch_up(const std::vector<const PipelineTable*>& tables, std::vector<TableReport>& reports,
                        std::vector<Copy>& copies);

  // Lets the source discard the log that every table has committed.
  Result<void> release(const std::vector<TableReport>& reports);

 private:
  struct Follower;

  Result<void> round(std::vector<Follower>& followers);
  Result<void> open(Follower& follower) const;
  Result<void> prepare(Follower& follower, Plan plan) const;
  Result<void> commit(Follower& follower, const TableRead& read, const LogRead& stream);
  void settle(Follower& follower, Result<void> result) const;

  const DatabaseContext& context_;
  ChangeLog& log_;
  const std::vector<PipelineTable>& all_;
  std::set<std::string> returning_;
  Coasting* coasting_;
  std::map<std::string, Json> committed_;  // Positions that have been seen, by table. Null for one that has none.
};

// The error for a `log_based` table whose source has no log.
std::unexpected<Error> no_change_log(const PipelineTable& table);

// Adds the cure to an error of ErrorKind::lost.
void offer_copy(const Pipeline& pipeline, const PipelineTable& spec, Error& error);

}  // namespace tidegate
