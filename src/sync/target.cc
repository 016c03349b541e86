#include "sync/target.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "iceberg/folder_catalog.h"
#include "iceberg/rest_catalog.h"
#include "iceberg/schema.h"

namespace tidegate {
namespace {

constexpr const char* pipeline_property = "tidegate.pipeline";
constexpr const char* name_property = "tidegate.table";

bool is_named(const PipelineTable& table, const std::string& name) {
  return table.name == name || table.source.name.text() == name;
}

}  // namespace

Result<Target> Target::open(const Pipeline& pipeline) {
  Target target(pipeline, TG_TRY(open_store(pipeline.lake.bucket)));
  if (pipeline.lake.catalog) target.catalog_ = std::make_shared<iceberg::RestClient>(pipeline.lake.catalog->rest);
  return target;
}

Checkpoints Target::checkpoints(const std::string& table) const {
  return {*store_, fmt::format(".tidegate/checkpoints/{}/{}", path_safe(pipeline_->name), path_safe(table))};
}

Result<void> Target::check_bucket() const {
  return store_->check_writable(".tidegate/write-check", "tidegate writes this to find out whether it can.\n",
                                !catalog_);
}

Result<void> Target::check_catalog() const { return catalog_ ? catalog_->connect() : Result<void>(); }

Result<SourceSpec> Target::source_spec() const {
  SourceSpec spec = TG_TRY(pipeline_->source);
  // With the lake in it, a copy of the project that loads another lake does not use up this one's log.
  spec.reader = pipeline_->name + "@" + store_->uri(pipeline_->prefix);
  return spec;
}

Result<std::unique_ptr<Source>> Target::open_source() const { return tidegate::open_source(TG_TRY(source_spec())); }

std::shared_ptr<const iceberg::Catalog> Target::catalog_of(const std::string& table) const {
  const std::string path = pipeline_->table_path(table);
  if (!catalog_) return std::make_shared<iceberg::FolderCatalog>(store_, path);
  const LakeSettings& lake = pipeline_->lake;
  std::string location;
  if (lake.bucket_is_named && lake.catalog->rest.warehouse.empty()) location = store_->uri(path);
  if (!lake.catalog->location.empty()) location = lake.catalog->location + path;
  return std::make_shared<iceberg::RestCatalog>(catalog_, lake.catalog->namespace_of(pipeline_->name), path_safe(table),
                                                location);
}

Result<Table> Target::open_table(const std::string& name) const { return Table::open(catalog_of(name)); }

Result<Names> Target::stored_names() const {
  if (catalog_)
    return iceberg::RestCatalog::list_tables(*catalog_, pipeline_->lake.catalog->namespace_of(pipeline_->name));
  Names names;
  for (const std::string& name : TG_TRY(store_->list(pipeline_->prefix))) {
    if (name.ends_with('/') && !name.starts_with('.')) names.push_back(name.substr(0, name.size() - 1));
  }
  return names;
}

Result<std::vector<PipelineTable>> Target::known_tables() const {
  if (!pipeline_->tables.empty()) return pipeline_->tables;
  std::vector<PipelineTable> tables;
  for (const std::string& name : TG_TRY(stored_names())) {
    const Result<Table> table = open_table(name);
    // One that cannot be opened is listed, so that whoever opens it next reports why.
    if (table && table->metadata().property(pipeline_property) != pipeline_->name) continue;
    tables.push_back(
        pipeline_->table_named({.table = table ? table->metadata().property(name_property).value_or(name) : name}));
  }
  return tables;
}

Result<Load::Options> Target::load_options(const PipelineTable& table, const Table& stored, const Plan& plan) const {
  Load::Options options{
      .layout = {.columns = plan.columns, .key = plan.key, .mode = table.mode, .plain = pipeline_->plain},
      .partition_by = table.partition_by,
      .rewrites = table.keeping.rewrites || pipeline_->plain,
      .scope = Scope::whole,
      .fingerprints = table.source.method == Method::full,
      .cancels = table.source.method == Method::log_based && table.mode == WriteMode::append && plan.key.empty(),
      .properties = {{pipeline_property, pipeline_->name}, {name_property, table.name}}};
  if (!stored.metadata().property(swept_at_key)) options.properties[swept_at_key] = std::to_string(now());
  int last_id = 0;
  const Schema numbered = iceberg::assign_field_ids(*options.layout.stored_columns(), arrow::Schema({}), last_id);
  if (const auto bound = iceberg::bind_rules(table.partition_by, *numbered); !bound) {
    return table.source.wrong("partition_by", bound.error().message, bound.error().hint);
  }
  return options;
}

std::optional<std::string> Target::other_owner(const Table& table) const {
  const auto owner = table.metadata().property(pipeline_property);
  return owner == pipeline_->name ? std::nullopt : owner;
}

Result<void> Target::check_owner(const Table& table, std::string hint) const {
  const auto owner = table.exists() ? other_owner(table) : std::nullopt;
  if (!owner) return {};
  return fail(fmt::format("its folder holds a table of pipeline {}", quote(*owner)), std::move(hint));
}

Result<void> publish_for_reading(Table& table) {
  const Result<void> published = table.layout().plain ? table.publish() : Result<void>();
  return !published && published.error().kind == ErrorKind::denied ? Result<void>() : published;
}

std::unexpected<Error> no_readable_table() {
  return fail("the source has no table that this user may read", "check the database's name and the user's grants");
}

Result<std::vector<PipelineTable>> choose_tables(const Pipeline& pipeline, std::vector<PipelineTable> tables,
                                                 const Names& wanted) {
  if (wanted.empty()) return tables;
  Names names;
  for (const PipelineTable& table : tables) names.push_back(table.name);
  for (const std::string& name : wanted) {
    if (std::ranges::any_of(tables, [&](const PipelineTable& table) { return is_named(table, name); })) continue;
    return fail(ErrorKind::config, fmt::format("pipeline {} has no table {}", pipeline.name, quote(name)),
                suggest(name, names, listing("it has", names)));
  }
  // A name in the lake is unique, so it comes first: a source table may be loaded more than once.
  std::erase_if(tables, [&](const PipelineTable& table) {
    return std::ranges::none_of(wanted, [&](const std::string& name) {
      return std::ranges::contains(names, name) ? table.name == name : is_named(table, name);
    });
  });
  return tables;
}

PlanRequest request_for(const PipelineTable& table, int threads) {
  const bool keyed = table.source.method != Method::full || table.mode == WriteMode::append;
  return {.table = table.source, .keyed = keyed, .threads = threads};
}

}  // namespace tidegate
