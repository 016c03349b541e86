#pragma once

#include <semaphore>

#include "schedule/activity.h"
#include "server/jobs.h"
#include "server/readings.h"
#include "server/views.h"

namespace tidegate::web {

// The routes. Threads may share it.
class Api {
 public:
  Api(Jobs::Options options, Micros max_age)
      : project_(options.project), max_age_(max_age), jobs_(std::move(options)) {}

  Reply answer(const Request& request);

 private:
  struct Survey;
  struct Activities;

  Result<Reply> route(const Request& request);
  Result<Reply> get(const Names& path, const Request& request);
  Result<Reply> post(const Names& path, const Request& request);

  Result<Views> views();
  Result<std::shared_ptr<const Survey>> survey(const Request& request);
  Result<std::shared_ptr<const Activities>> activities(const Views& views, bool is_fresh);
  Names running(const Activities& activities) const;

  Result<Reply> activity(const Request& request);
  Result<Reply> details(Views views, const Asset& asset, const Request& request);
  Result<Reply> partitions(const Views& views, const Asset& asset, const Request& request);
  Result<Reply> cancel(const Views& views, const Asset& asset);
  Result<Reply> query(const Request& request);

  std::string project_;
  Micros max_age_;
  StatusReader statuses_;
  std::mutex mutex_;
  std::shared_ptr<const Catalogue> catalogue_;
  std::string activity_ids_;          // As last seen,
  std::atomic<int64_t> changes_ = 0;  // and how often they have changed.
  std::counting_semaphore<> queries_{4};
  Jobs jobs_;
  Readings readings_;  // Declared last, so that its threads end first.
};

}  // namespace tidegate::web
