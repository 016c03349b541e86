#include "sql/bucket_gateway.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "base/http.h"
#include "base/random.h"
#include "sql/loopback_server.h"
#include "store/bucket_store.h"
#include "store/store.h"

namespace tidegate {
namespace {

constexpr std::array<std::string_view, 5> schemes{"s3", "s3a", "gs", "gcs", "r2"};
constexpr size_t most_failures = 1000;
constexpr std::string_view stand_in = "r2://";  // Its bucket's name is the real address, in hex.
constexpr char for_question_mark = '\x1a';      // DuckDB would take what follows one for its own settings.

std::string exchanged(std::string text, char from, char to) {
  std::ranges::replace(text, from, to);
  return text;
}

std::string folder_of(const std::string& key) { return key.substr(0, key.contains('/') ? key.rfind('/') : 0); }

class Gateway final : public BucketGateway {
 public:
  Result<void> listen() {
    server_.routes().Get("/([^/]+)/?([\\s\\S]*)", [this](const httplib::Request& request, httplib::Response& response) {
      const Result<void> answered = catching([&] { return answer(request, response); });
      if (answered) return;
      response.status = answered.error().kind == ErrorKind::not_found ? httplib::NotFound_404 : httplib::BadGateway_502;
      note(request.path, answered.error());
    });
    address_ = TG_TRY(server_.listen());
    return {};
  }

  Names setup() const override {
    Names statements;
    for (const std::string_view scheme : schemes) {
      statements.push_back(fmt::format(
          "CREATE SECRET tidegate_{0} (TYPE s3, SCOPE '{0}://', KEY_ID '{1}{0}', SECRET 'unused', SESSION_TOKEN '', "
          "REGION 'local', ENDPOINT '{2}', USE_SSL false, URL_STYLE 'path')",
          scheme, secret_, address_));
    }
    return statements;
  }

  Error explain(Error error) override {
    const std::scoped_lock lock(mutex_);
    std::string& text = error.message;
    if (!failures_.empty() && (text.starts_with("HTTP Error") || text.contains(address_))) {
      const auto fit = [&](const Failure& one) {
        Names parts;
        for (const std::string_view part : split(one.path, '/')) parts.push_back(url_encode(part));
        return text.contains(one.path) || text.contains(join(parts, "/")) ? one.path.size() : 0;
      };
      return std::ranges::max_element(failures_, {}, fit)->error;
    }
    std::ranges::replace(text, for_question_mark, '?');
    for (size_t at = 0; (at = text.find(stand_in, at)) != std::string::npos; ++at) {
      const std::string real = from_hex(std::string_view(text).substr(at + stand_in.size()));
      if (real.contains("://")) text.replace(at, stand_in.size() + 2 * real.size(), real);
    }
    return error;
  }

 private:
  struct Place {
    std::shared_ptr<Store> store;
    std::map<std::string, Object> listed;  // By path. A file is read as it was when it was last listed, or not at all.
  };

  struct Failure {
    std::string path;  // Of the request. DuckDB's message has it too.
    Error error;
  };

  void note(const std::string& path, Error error) {
    if (error.kind == ErrorKind::config || error.kind == ErrorKind::not_found) error.kind = ErrorKind::failed;
    const std::scoped_lock lock(mutex_);
    failures_.push_front({path, std::move(error)});
    if (failures_.size() > most_failures) failures_.pop_back();
  }

  Result<Place*> place_of(const std::string& scheme, const std::string& bucket) {
    const std::string uri = scheme == "r2" ? from_hex(bucket) : (scheme == "gcs" ? "gs" : scheme) + "://" + bucket;
    if (!uri.contains("://") || uri.starts_with("file:"))
      return fail("tidegate knows no buckets at r2://", "write s3://, and set AWS_ENDPOINT_URL");
    const std::scoped_lock lock(mutex_);
    Place& place = places_[uri];
    if (!place.store) place.store = TG_TRY(open_store(uri));
    return &place;
  }

  Result<std::vector<Object>> list(Place& place, const std::string& folder, size_t depth) {
    std::vector<Object> objects = TG_TRY(place.store->find(folder, {.depth = depth}));
    const std::scoped_lock lock(mutex_);
    for (const Object& object : objects) place.listed[object.path] = object;
    return objects;
  }

  Result<Object> object_at(Place& place, const std::string& key) {
    for (const bool lists : {false, true}) {
      if (lists) TG_TRY(list(place, folder_of(key), 1));
      const std::scoped_lock lock(mutex_);
      if (const auto found = place.listed.find(key); found != place.listed.end()) return found->second;
    }
    return fail(ErrorKind::not_found, "there is no file " + printable(place.store->uri(key)),
                "check the path in the SQL");
  }

  Result<std::string> listing(Place& place, const std::string& prefix, bool is_shallow) {
    std::string entries;
    std::set<std::string> folders;
    for (const Object& object : TG_TRY(list(place, folder_of(prefix), SIZE_MAX))) {
      if (!object.path.starts_with(prefix)) continue;
      if (const size_t slash = object.path.find('/', prefix.size()); is_shallow && slash != std::string::npos) {
        folders.insert(object.path.substr(0, slash + 1));
        continue;
      }
      entries += fmt::format(
          "<Contents><Key>{}</Key><LastModified>{}</LastModified><ETag>&quot;{}&quot;</ETag><Size>{}</Size></Contents>",
          url_encode(exchanged(object.path, '?', for_question_mark)),
          format_instant(object.modified / one_second * one_second), digest(object.version), object.bytes);
    }
    for (const std::string& folder : folders)
      entries += "<CommonPrefixes><Prefix>" + url_encode(exchanged(folder, '?', for_question_mark)) +
                 "</Prefix></CommonPrefixes>";
    return "<ListBucketResult><IsTruncated>false</IsTruncated>" + entries + "</ListBucketResult>";
  }

  Result<void> answer(const httplib::Request& request, httplib::Response& response) {
    const std::string signature = request.get_header_value("Authorization");
    const size_t key = signature.find(secret_);
    if (key == std::string::npos) {
      response.status = httplib::Forbidden_403;
      return {};
    }
    const std::string scheme = signature.substr(key + secret_.size(), signature.find('/', key) - key - secret_.size());
    Place& place = *TG_TRY(place_of(scheme, request.matches[1]));
    if (request.has_param("list-type")) {
      const std::string prefix = exchanged(request.get_param_value("prefix"), for_question_mark, '?');
      response.set_content(TG_TRY(listing(place, prefix, request.has_param("delimiter"))), "application/xml");
      return {};
    }
    const Object object = TG_TRY(object_at(place, exchanged(request.matches[2], for_question_mark, '?')));
    response.set_header("ETag", enclose(digest(object.version), '"'));
    if (object.bytes == 0) return {};
    response.set_content_provider(
        object.bytes, "application/octet-stream",
        [this, &place, object, path = request.path](size_t offset, size_t length, httplib::DataSink& sink) {
          const Result<std::string> bytes = read(place, object, offset, std::min(length, most_bytes_at_once));
          if (!bytes) note(path, bytes.error());
          return bytes && sink.write(bytes->data(), bytes->size());
        });
    return {};
  }

  Result<std::string> read(Place& place, const Object& object, size_t offset, size_t length) {
    Result<std::string> bytes =
        place.store->read_version(object, static_cast<int64_t>(offset), static_cast<int64_t>(length));
    if (bytes && bytes->size() == length) return bytes;
    const std::scoped_lock lock(mutex_);
    place.listed.erase(object.path);
    if (!bytes && bytes.error().kind != ErrorKind::conflict && bytes.error().kind != ErrorKind::not_found) return bytes;
    return fail(printable(place.store->uri(object.path)) + " changed while it was read", "run again");
  }

  std::string secret_ = to_hex(random_bytes(16));
  std::string address_;
  std::mutex mutex_;
  std::map<std::string, Place> places_;
  std::deque<Failure> failures_;  // The last comes first.
  LoopbackServer server_;
};

}  // namespace

Result<std::unique_ptr<BucketGateway>> BucketGateway::start() {
  auto gateway = std::make_unique<Gateway>();
  TG_TRY(gateway->listen());
  return gateway;
}

std::string readable_uri(const std::string& uri) {
  if (!uri.contains("://")) return uri;
  const std::string scheme = lower(uri.substr(0, uri.find("://")));
  const bool is_azure = scheme == "azure" || cloud_of(scheme) == Cloud::azure;
  if (!is_azure && !std::ranges::contains(schemes, scheme)) return uri;
  const size_t path = std::min(uri.find('/', scheme.size() + 3), uri.size());
  const std::string bucket = (scheme == "azure" ? "az" : scheme) + uri.substr(scheme.size(), path - scheme.size());
  std::string readable = is_azure ? std::string(stand_in) + to_hex(bucket) : bucket;
  bool in_brackets = false;
  for (const char c : uri.substr(path)) {
    in_brackets = c == '[' || (in_brackets && c != ']');
    readable += c != '?' ? std::string(1, c) : in_brackets ? std::string(1, for_question_mark) : "[!\x01]";
  }
  return readable;
}

}  // namespace tidegate
