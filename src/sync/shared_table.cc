#include "sync/shared_table.h"

#include "sync/target.h"

namespace tidegate {

template <>
struct Wire<Keeping> : StaysBehind<Keeping> {};

TG_WIRE(iceberg::RestSettings, uri, warehouse, token, credential, oauth2_server_uri, scope, vended_credentials, sigv4,
        signing_name, signing_region);
TG_WIRE(CatalogSettings, rest, name_space, location);
TG_WIRE(LakeSettings, bucket, bucket_is_named, catalog, keeping);

namespace {

// The real catalog is still asked, for the folder and the credentials that it may hand out.
class PinnedCatalog final : public iceberg::Catalog {
 public:
  // `metadata` is null for a table that has yet to be made.
  PinnedCatalog(std::shared_ptr<const iceberg::Catalog> real, Json metadata)
      : real_(std::move(real)), metadata_(std::move(metadata)) {}

  Result<iceberg::TableVersion> load() const override {
    iceberg::TableVersion version = TG_TRY(real_->load());
    if (!version.folder.shared_store()) return fail(ErrorKind::conflict, "its table has been dropped");
    version.metadata = metadata_.is_null() ? iceberg::TableMetadata::create(version.folder.uri())
                                           : TG_TRY(iceberg::TableMetadata::from_json(metadata_));
    return version;
  }

  Result<void> check_writable(const iceberg::TableVersion& version) const override {
    return real_->check_writable(version);
  }

  Result<iceberg::TableVersion> commit(const iceberg::TableVersion& /*base*/,
                                       const iceberg::TableMetadata& /*next*/) const override {
    return fail("only the driver commits");
  }

 private:
  std::shared_ptr<const iceberg::Catalog> real_;
  Json metadata_;
};

}  // namespace

Json Wire<Pipeline>::write(const Pipeline& pipeline) {
  return Json::array(
      {to_wire(pipeline.name), to_wire(pipeline.file), to_wire(pipeline.lake), to_wire(pipeline.prefix)});
}

Pipeline Wire<Pipeline>::read(const Json& json) {
  return {.name = from_wire<std::string>(json.at(0)),
          .file = from_wire<std::string>(json.at(1)),
          .lake = from_wire<LakeSettings>(json.at(2)),
          .prefix = from_wire<std::string>(json.at(3))};
}

Json describe_table(const Pipeline& home, const std::string& name, const Table& table) {
  return {{"home", to_wire(home)},
          {"name", to_wire(name)},
          {"metadata", table.version().number > 0 ? table.metadata().next_version() : Json()}};
}

Result<Table> open_described_table(const Json& description) {
  const auto home = from_wire<Pipeline>(description.at("home"));
  return Table::open(std::make_shared<PinnedCatalog>(
      TG_TRY(Target::open(home)).catalog_of(from_wire<std::string>(description.at("name"))),
      description.at("metadata")));
}

}  // namespace tidegate
