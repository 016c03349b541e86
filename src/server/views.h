#pragma once

#include "server/health.h"

// What the API says of a project, as openapi.yaml describes it.
namespace tidegate::web {

struct Surveyed {
  const Asset* asset = nullptr;
  std::shared_ptr<const Condition> condition;
  Health health;
};

struct Views {
  std::shared_ptr<const Catalogue> catalogue;
  Micros max_age = 0;  // See health_of for these two.
  Deaths deaths;

  // Every asset. Unless `is_fresh`, a change that is no run may take a minute to show.
  Result<std::vector<Surveyed>> survey(bool is_fresh) const;

  Json overview(const std::vector<Surveyed>& all) const;

  // With its last `history` runs or sessions.
  Json details(const Asset& asset, size_t history) const;

  Result<Json> session(const Asset& workflow, const std::string& time) const;

  static Json tables(const std::vector<Surveyed>& all);
  Result<Json> table(const std::string& title) const;
};

}  // namespace tidegate::web
