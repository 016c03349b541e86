#include "store/bucket_store.h"

#include <fmt/format.h>

#include <algorithm>

#include "store/clouds/azure.h"
#include "store/clouds/gcs.h"
#include "store/clouds/s3.h"
#include "store/upload.h"

namespace tidegate {
namespace {

class BucketStore final : public Store {
 public:
  // `bucket_uri` names the whole bucket, and `root` the store's folder in it.
  BucketStore(std::shared_ptr<BucketClient> client, std::string bucket_uri, std::string root)
      : client_(std::move(client)), bucket_uri_(std::move(bucket_uri)), root_(std::move(root)) {}

  int64_t requests() const { return client_->requests(); }

  std::string uri(std::string_view path) const override { return join_path(bucket_uri_, key(path)); }
  std::optional<std::string> local_path(std::string_view /*path*/) const override { return std::nullopt; }

  Result<std::string> get(std::string_view path) override {
    return call("read", path, [&](Bucket& bucket) { return bucket.get(key(path), std::nullopt); });
  }

  Result<bool> exists(std::string_view path) override {
    const Result<int64_t> size = call("look for", path, [&](Bucket& bucket) { return bucket.size(key(path)); });
    if (!size && size.error().kind != ErrorKind::not_found) return std::unexpected(size.error());
    return size.has_value();
  }

  Result<std::string> read(std::string_view path, int64_t offset, int64_t length) override {
    return read_version({.path = std::string(path)}, offset, length);
  }

  Result<std::string> read_version(const Object& object, int64_t offset, int64_t length) override {
    if (length == 0) return "";
    return call("read", object.path, [&](Bucket& bucket) -> Result<std::string> {
      Result<std::string> bytes = bucket.get(key(object.path), Bucket::Range{offset, length, object.version});
      if (bytes && std::ssize(*bytes) > length) return fail("the store sent more than the range that was asked for");
      return bytes;
    });
  }

  Result<Names> list(std::string_view folder) override {
    Names names;
    for (const Object& object : TG_TRY(list_pages(folder, true))) {
      std::string name = object.path.substr(folder.empty() ? 0 : folder.size() + 1);
      if (!name.empty()) names.push_back(std::move(name));
    }
    std::ranges::sort(names);
    names.erase(std::ranges::unique(names).begin(), names.end());
    return names;
  }

  Result<std::vector<Object>> list_all(std::string_view folder) override { return find(folder, {}); }

  Result<std::vector<Object>> find(std::string_view folder, const Search& search) override {
    std::vector<Object> objects =
        TG_TRY(list_pages(folder, search.depth == 1, search.after.empty() ? "" : key(search.after)));
    // Consoles mark a folder with an empty object.
    std::erase_if(objects, [](const Object& object) { return object.path.empty() || object.path.ends_with('/'); });
    return objects;
  }

  Result<void> put(std::string_view path, std::string_view bytes) override {
    return call("write", path, [&](Bucket& bucket) { return bucket.put(key(path), bytes, false); });
  }

  Result<void> put_if_absent(std::string_view path, std::string_view bytes) override {
    bool may_be_under_way = false;
    Result<void> put = call("write", path, [&](Bucket& bucket) {
      Result<void> attempt = bucket.put(key(path), bytes, true);
      may_be_under_way = may_be_under_way || (!attempt && attempt.error().kind == ErrorKind::unavailable);
      return attempt;
    });
    if (!put && put.error().kind != ErrorKind::conflict && may_be_under_way) put.error().kind = ErrorKind::unknown;
    return put;
  }

  Result<std::shared_ptr<arrow::io::OutputStream>> create(std::string_view path) override {
    return start_upload(client_, key(path), uri(path));
  }

  Result<void> move(std::string_view from, std::string_view to) override {
    TG_TRY(call("move", from, [&](Bucket& bucket) { return bucket.copy(key(from), key(to)); }));
    return remove(from);
  }

  Result<void> remove(std::string_view path) override {
    Result<void> removed = call("remove", path, [&](Bucket& bucket) { return bucket.remove(key(path)); });
    return !removed && removed.error().kind == ErrorKind::not_found ? Result<void>() : removed;
  }

  Result<void> check_writable(std::string_view path, std::string_view bytes, bool for_commits) override {
    // Once the object is there, one refused request shows that we may write and that the condition is heeded.
    for (int attempt = 0; attempt < 2; ++attempt) {
      Result<void> put = call("write", path, [&](Bucket& bucket) { return bucket.put(key(path), bytes, for_commits); });
      if (!put && put.error().kind == ErrorKind::conflict) return {};
      if (!put || !for_commits) return put;
    }
    return fail(fmt::format("the store at {} ignores the condition on a write, so one run could overwrite "
                            "another's commit",
                            printable(bucket_uri_)),
                "let an Iceberg REST catalog take the commits, with `catalog: {uri: ...}` in tidegate.yaml");
  }

 private:
  std::string key(std::string_view path) const { return join_path(root_, path); }

  template <typename Request>
  std::invoke_result_t<Request, Bucket&> call(const char* action, std::string_view path, const Request& request) {
    // Some gateways would resolve it.
    if (std::ranges::contains(split(path, '/'), "..")) {
      return fail(fmt::format("the path {} leads out of {}", printable(path), printable(uri(""))));
    }
    return client_->call(fmt::format("{} {}", action, printable(uri(path))), request);
  }

  Result<std::vector<Object>> list_pages(std::string_view folder, bool shallow, const std::string& after = {}) {
    const std::string prefix = key(folder).empty() ? "" : key(folder) + "/";
    std::vector<Object> objects;
    std::string token;
    do {
      Bucket::Page page =
          TG_TRY(call("list", folder, [&](Bucket& bucket) { return bucket.list(prefix, shallow, after, token); }));
      for (Object& object : page.objects) {
        if (!object.path.starts_with(prefix)) continue;
        object.path.erase(0, root_.empty() ? 0 : root_.size() + 1);
        objects.push_back(std::move(object));
      }
      if (!token.empty() && page.next == token) return fail("the listing of " + printable(uri(folder)) + " never ends");
      token = page.next;
    } while (!token.empty());
    return objects;
  }

  std::shared_ptr<BucketClient> client_;
  std::string bucket_uri_;
  std::string root_;
};

bool is_plain_name(std::string_view name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_'; };
  return !name.empty() && std::ranges::all_of(name, is_plain);
}

}  // namespace

std::optional<Cloud> cloud_of(std::string_view scheme) {
  if (scheme == "s3" || scheme == "s3a") return Cloud::s3;
  if (scheme == "gs") return Cloud::gcs;
  if (std::ranges::contains(Names{"az", "abfs", "abfss", "wasb", "wasbs"}, scheme)) return Cloud::azure;
  return std::nullopt;
}

std::optional<int64_t> requests_made(const Store& store) {
  const auto* bucket = dynamic_cast<const BucketStore*>(&store);
  return bucket != nullptr ? std::optional(bucket->requests()) : std::nullopt;
}

Result<std::shared_ptr<Store>> open_bucket_store(std::string_view uri, Access access) {
  const std::string scheme = lower(uri.substr(0, uri.find("://")));
  const std::vector<std::string_view> parts = split(uri.substr(scheme.size() + 3), '/');
  const std::optional<Cloud> cloud = cloud_of(scheme);
  if (!cloud) {
    return fail(ErrorKind::config, fmt::format("tidegate knows no buckets at {}://", printable(scheme)),
                "name a folder, or a bucket as s3://, gs:// or az://");
  }
  const bool is_azure = cloud == Cloud::azure;
  const BucketClient::Connect connect = is_azure ? connect_azure : cloud == Cloud::gcs ? connect_gcs : connect_s3;

  // Azure's longer form is container@account.dfs.core.windows.net. Elsewhere an "@" would follow a secret.
  const std::string_view authority = parts[0];
  const size_t at = is_azure ? authority.find('@') : std::string_view::npos;
  const std::string_view host = at == std::string_view::npos ? "" : authority.substr(at + 1);
  BucketAddress address{.name = std::string(authority.substr(0, at)),
                        .account = std::string(host.substr(0, host.find('.'))),
                        .host = std::string(host),
                        .properties = std::move(access.properties)};
  const auto malformed = [&] {
    return fail(ErrorKind::config, "that is not a bucket's address",
                fmt::format("write {}://bucket or {}://bucket/folder; credentials go in the cloud's usual variables",
                            scheme, scheme));
  };
  if (!is_plain_name(address.name) || (at != std::string_view::npos && !is_plain_name(host))) return malformed();
  std::string root;
  for (const std::string_view part : std::span(parts).subspan(1)) {
    if (part == "." || part == ".." || part.find_first_of("?#") != std::string_view::npos) return malformed();
    root = join_path(root, part);
  }

  std::string bucket_uri = fmt::format("{}://{}", scheme, authority);
  if (is_azure && host.empty()) {
    // Other engines do not know az://.
    address.account = TG_TRY(azure_account());
    bucket_uri = fmt::format("abfss://{}@{}.dfs.core.windows.net", address.name, address.account);
  }
  return std::make_shared<BucketStore>(
      std::make_shared<BucketClient>(connect, std::move(address), std::move(access.renew)), bucket_uri, root);
}

}  // namespace tidegate
