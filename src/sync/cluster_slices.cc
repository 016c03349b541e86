#include "sync/cluster_slices.h"

#include <arrow/record_batch.h>

#include <algorithm>

#include "lake/left_batches.h"
#include "sources/source_wire.h"

namespace tidegate {

TG_WIRE(ApiSettings::OAuth2, token_url, client_id, client_secret, params, sends_in_body);
TG_WIRE(ApiSettings::Limit, requests, period);
TG_WIRE(ApiSettings, url, headers, oauth2, limits, timeout, secrets);
TG_WIRE(Endpoint::Paging, kind, param, first, next, more);
TG_WIRE(Endpoint::Request, target, secrets);
TG_WIRE(Endpoint, request, shown, zone, uses_span, uses_session, has_lines, records, paging, flattened, unix_times,
        start, slice);
TG_WIRE(Span, from, to);
TG_WIRE(Window, span, zone);
TG_WIRE(ApiCursor, kind, value);
TG_WIRE(Recording, pieces);
TG_WIRE(SliceRules, spec, started_at, marks_rows);
TG_WIRE(SliceState, columns, has_records, cursor);
TG_WIRE(SliceTally, read, kept, outside, warnings);
TG_WIRE(ClusterSlices::Task, slice, before, request, recording);
TG_WIRE(ClusterSlices::Answer, recording, error, after, tally, pieces);

namespace {

constexpr size_t slices_a_core = 4;

SliceRules rules_in(const Json& setup) {
  auto rules = from_wire<SliceRules>(setup.at("rules"));
  rules.spec.endpoint = std::make_shared<Endpoint>(from_wire<Endpoint>(setup.at("endpoint")));
  return rules;
}

// The cursor has no bearing on the rows.
bool types_alike(const SliceState& a, const SliceState& b) {
  return a.has_records == b.has_records && a.columns.to_json() == b.columns.to_json();
}

}  // namespace

ClusterSlices::ClusterSlices(const RunContext& context, const PipelineTable& spec, const Table& table,
                             const ApiSettings& api, const SliceRules& rules, std::span<const Endpoint::Asking> slices)
    : context_(context),
      shared_{*context.options.cluster, context.pipeline(), spec.name, table},
      title_(context.title(spec)),
      handover_(context.target.store()),
      api_(api),
      rules_(rules),
      left_(slices) {}

Json ClusterSlices::setup() const {
  return {{"rules", to_wire(rules_)}, {"endpoint", to_wire(*rules_.spec.endpoint)}, {"handover", handover_.address()}};
}

// A failure of the API or of a record is part of its answer: another attempt would not help, and the earlier slices
// should be loaded.
Result<Json> ClusterSlices::do_read(const Json& setup, const Json& task) {
  const SliceRules rules = rules_in(setup);
  const Handover handover = TG_TRY(Handover::join(setup.at("handover")));
  const auto own = from_wire<Task>(task);
  Answer answer{.recording = own.recording, .after = own.before};
  if (!answer.recording) {
    ApiClient client(std::make_shared<ApiSettings>(from_wire<ApiSettings>(setup.at("api"))));
    Endpoint endpoint = *rules.spec.endpoint;
    endpoint.request = [&](const Endpoint::Asking&) { return own.request; };
    const Result<Recording> made = TG_TRY(Recording::make(client, endpoint, handover));
    if (!made) return to_wire(Answer{.error = made.error(), .after = own.before});
    answer.recording = *made;
  }
  SpoolRoom room;
  SliceRows rows(rules, own.slice, own.before, room, [](int64_t) {});
  const Result<PageListener> listener = rows.listener();
  const Result<void> typed = listener ? TG_TRY(answer.recording->play(handover, *rules.spec.endpoint, *listener))
                                      : std::unexpected(listener.error());
  TG_TRY(rows.check_room());
  answer.after = rows.state();
  answer.tally = rows.tally();
  if (!typed) {
    answer.error = typed.error();
    return to_wire(answer);
  }
  answer.pieces = TG_TRY(leave_batches(handover, [&](const VisitBatch& visit) {
    return rows.kept().for_each([&](const Changes& changes) { return visit(changes.rows); });
  }));
  return to_wire(answer);
}

Result<void> ClusterSlices::run(const std::vector<Ahead*>& chosen, const std::string& verb) {
  Json with_api = setup();
  with_api["api"] = to_wire(api_);
  return shared_.cluster.run({.kind = read_task,
                              .title = verb + " " + rules_.spec.endpoint->shown,
                              .setup = std::move(with_api),
                              .count = chosen.size(),
                              .task = [&](size_t i) { return to_wire(chosen[i]->task); },
                              .take = [&](size_t i, const Json& answer) -> Result<void> {
                                chosen[i]->answer = from_wire<Answer>(answer);
                                return {};
                              }});
}

Result<void> ClusterSlices::fetch_some(const SliceState& state) {
  std::vector<Ahead*> chosen;
  for (const size_t most = slices_a_core * TG_TRY(shared_.cluster.width()); !left_.empty() && chosen.size() < most;
       left_ = left_.subspan(1)) {
    Endpoint::Request request = TG_TRY(rules_.spec.endpoint->request(left_[0]));
    chosen.push_back(&ahead_.emplace_back(Task{window_of(left_[0], rules_), state, std::move(request)}));
  }
  has_guessed_ = false;
  return run(chosen, "fetching");
}

// The first one's start is known, and what each has taught so far makes a good guess for the next. That can be
// too wide, since a column of text learns nothing more, and so a second guess is that they teach nothing.
Result<void> ClusterSlices::type_again(SliceState state) {
  const bool is_second_guess = std::exchange(has_guessed_, true);
  std::vector<Ahead*> chosen;
  for (Ahead& one : ahead_) {
    if (!one.answer.recording) break;
    if (!types_alike(one.task.before, state)) {
      one.task.before = state;
      one.task.recording = one.answer.recording;
      chosen.push_back(&one);
    }
    if (!is_second_guess) state.columns.add(one.answer.after.columns);
    state.has_records = state.has_records || one.answer.after.has_records;
  }
  return run(chosen, "typing");
}

Result<void> ClusterSlices::read_next(SliceState& state, SliceTally& tally) {
  if (ahead_.empty()) TG_TRY(fetch_some(state));
  if (ahead_.front().answer.recording && !types_alike(ahead_.front().task.before, state)) TG_TRY(type_again(state));
  Answer answer = std::move(ahead_.front().answer);
  ahead_.pop_front();
  tally = std::move(answer.tally);
  context_.observer.advanced(title_, tally.read.rows);
  if (answer.error) return std::unexpected(*answer.error);
  state.columns = std::move(answer.after.columns);
  state.has_records = answer.after.has_records;
  if (answer.after.cursor) answer.after.cursor->raise(state.cursor, rules_.spec.endpoint->zone);
  unwritten_.push_back(std::move(answer.pieces));
  return {};
}

Result<Json> ClusterSlices::do_write(const Json& setup, const Json& task) {
  const Handover handover = TG_TRY(Handover::join(setup.at("handover")));
  const auto slices = from_wire<std::vector<Names>>(task);
  const auto for_each = [&](size_t slice, const VisitChanges& visit) {
    return take_batches(handover, slices[slice], [&](const Batch& rows) {
      return visit({rows, std::vector(rows->num_rows(), Change::update)});
    });
  };
  return SharedLoad::join(setup, [&](Load& load) -> Result<Json> {
    return load.hand_over(
        TG_TRY(write_slices(load, from_wire<Schema>(setup.at("columns")), rules_in(setup), slices.size(), for_each)));
  });
}

// One task, since later records take the place of earlier ones.
Result<Staged> ClusterSlices::write(Load& load, const Schema& columns) {
  const std::vector<Names> slices = std::exchange(unwritten_, {});
  if (std::ranges::all_of(slices, &Names::empty)) return write_slices(load, columns, rules_, 0, nullptr);
  Json with_columns = setup();
  with_columns["columns"] = to_wire(columns);
  Staged staged;
  TG_TRY(shared_.run(load, {.kind = write_task,
                            .title = title_,
                            .setup = std::move(with_columns),
                            .count = 1,
                            .task = [&](size_t) { return to_wire(slices); },
                            .take = [&](size_t, const Json& answer) -> Result<void> {
                              staged = load.take_over(answer, false);
                              return {};
                            }}));
  return staged;
}

}  // namespace tidegate
