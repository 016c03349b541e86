#include "store/clouds/gcs.h"

#include <google/cloud/storage/client.h>

#include <array>
#include <filesystem>

#include "base/http.h"

namespace tidegate {
namespace {

namespace cloud = google::cloud;
namespace gcs = google::cloud::storage;

class GcsBucket final : public Bucket {
 public:
  GcsBucket(std::string name, const cloud::Options& options, std::string hint)
      : name_(std::move(name)), client_(options), hint_(std::move(hint)) {}

  Result<std::string> get(const std::string& key, std::optional<Range> range) override {
    const std::optional<int64_t> generation = range ? parse_integer(range->version) : std::nullopt;
    // An object that is marked as gzip would otherwise come unpacked and whole, whatever the range.
    gcs::ObjectReadStream stream = client().ReadObject(
        name_, key, range ? gcs::ReadRange(range->offset, range->offset + range->length) : gcs::ReadRange(),
        generation ? gcs::IfGenerationMatch(*generation) : gcs::IfGenerationMatch(),
        generation ? gcs::AcceptEncodingGzip() : gcs::AcceptEncoding());
    std::string bytes;
    std::array<char, 65536> block;
    while (stream.read(block.data(), block.size()).gcount() > 0) bytes.append(block.data(), stream.gcount());
    if (stream.status().code() != cloud::StatusCode::kOutOfRange) TG_TRY(checked(stream.status()));
    return bytes;
  }

  Result<int64_t> size(const std::string& key) override {
    const auto object = client().GetObjectMetadata(name_, key);
    TG_TRY(checked(object.status()));
    return static_cast<int64_t>(object->size());
  }

  // The SDK turns the pages.
  Result<Page> list(const std::string& prefix, bool shallow, const std::string& after,
                    const std::string& /*token*/) override {
    Page page;
    for (const auto& item :
         client().ListObjectsAndPrefixes(name_, gcs::Prefix(prefix), shallow ? gcs::Delimiter("/") : gcs::Delimiter(),
                                         after.empty() ? gcs::StartOffset() : gcs::StartOffset(after))) {
      TG_TRY(checked(item.status()));
      if (const auto* object = absl::get_if<gcs::ObjectMetadata>(&*item)) {
        const Micros modified = object->updated().time_since_epoch() / std::chrono::microseconds(1);
        page.objects.push_back(
            {object->name(), static_cast<int64_t>(object->size()), modified, std::to_string(object->generation())});
      } else {
        page.objects.push_back({absl::get<std::string>(*item)});
      }
    }
    return page;
  }

  Result<void> put(const std::string& key, std::string_view bytes, bool if_absent) override {
    const auto condition = if_absent ? gcs::IfGenerationMatch(0) : gcs::IfGenerationMatch();
    return creating(client().InsertObject(name_, key, absl::string_view(bytes), condition).status());
  }

  Result<void> copy(const std::string& from, const std::string& to) override {
    return checked(client().RewriteObjectBlocking(name_, from, name_, to).status());
  }

  Result<void> remove(const std::string& key) override { return checked(client().DeleteObject(name_, key)); }

  Result<std::string> begin_upload(const std::string& key) override {
    gcs::ObjectWriteStream stream = client().WriteObject(name_, key, gcs::AutoFinalizeDisabled());
    TG_TRY(creating(stream.last_status()));
    return stream.resumable_session_id();
  }

  Result<std::string> put_part(const std::string& key, const std::string& upload, const Part& part) override {
    gcs::ObjectWriteStream stream =
        client().WriteObject(name_, key, gcs::RestoreResumableUploadSession(upload), gcs::AutoFinalizeDisabled());
    TG_TRY(checked(stream.last_status()));
    if (!stream.IsOpen()) return "";  // An attempt whose reply was lost has finished it.
    // The server may hold some of this part from an earlier attempt.
    const int64_t held = static_cast<int64_t>(stream.next_expected_byte()) - part.offset;
    if (held < 0 || held > std::ssize(part.bytes)) return fail("the store has lost part of an upload");
    stream.write(part.bytes.data() + held, std::ssize(part.bytes) - held);
    if (part.last) {
      stream.Close();
      TG_TRY(checked(stream.metadata().status()));
      return "";
    }
    TG_TRY(checked(stream.flush() ? cloud::Status() : stream.last_status()));
    if (std::cmp_not_equal(stream.next_expected_byte(), part.offset + std::ssize(part.bytes))) {
      return refusal(0, "the store kept only some of a part");
    }
    return "";
  }

  Result<void> end_upload(const std::string&, const std::string&, const Names&) override { return {}; }

  Result<void> abort_upload(const std::string& /*key*/, const std::string& upload) override {
    return checked(client().DeleteResumableUpload(upload));
  }

  std::string credentials_hint() const override { return hint_; }

 private:
  // Threads may share copies of a client, but not one.
  gcs::Client client() const { return client_; }

  Result<void> checked(const cloud::Status& status) const {
    // The SDK puts its own words first, even when it has not retried.
    std::string_view words = status.message();
    for (const std::string_view lead : {"Permanent error", "Retry policy exhausted"}) {
      if (words.starts_with(lead) && words.contains(" of ")) words.remove_prefix(words.find(" of ") + 4);
    }
    switch (status.code()) {
      case cloud::StatusCode::kOk: return {};
      case cloud::StatusCode::kNotFound:
        return words.contains("specified bucket does not exist") ? no_such_bucket(name_) : refusal(404, words);
      case cloud::StatusCode::kUnauthenticated: return refusal(401, words);
      case cloud::StatusCode::kPermissionDenied: return refusal(403, words);
      case cloud::StatusCode::kFailedPrecondition: return refusal(412, words);
      case cloud::StatusCode::kInvalidArgument: return refusal(words.contains("invalid_grant") ? 401 : 400, words);
      case cloud::StatusCode::kUnimplemented: return refusal(501, words);
      default: return refusal(0, words);
    }
  }

  Result<void> creating(const cloud::Status& status) const {
    if (status.code() == cloud::StatusCode::kNotFound) return no_such_bucket(name_);
    return checked(status);
  }

  std::string name_;
  gcs::Client client_;
  std::string hint_;
};

bool has_credentials_file() {
  std::error_code ignored;
  return !environment("GOOGLE_APPLICATION_CREDENTIALS").empty() ||
         std::filesystem::exists(environment("HOME") + "/.config/gcloud/application_default_credentials.json", ignored);
}

// The SDK takes one for granted, and would never fall back on no credentials at all.
bool has_metadata_server() {
  const std::string root = environment("GCE_METADATA_ROOT");
  const auto answer =
      HttpClient().send({.url = "http://" + (root.empty() ? "metadata.google.internal" : root) + "/computeMetadata/v1/",
                         .headers = {"Metadata-Flavor: Google"}});
  return answer && answer->status == 200;
}

// Null if there are none. An emulator gets only those that are named outright.
std::shared_ptr<cloud::Credentials> default_credentials() {
  const bool named =
      !environment("GOOGLE_APPLICATION_CREDENTIALS").empty() || !environment("GCE_METADATA_ROOT").empty();
  if (!named && !environment("STORAGE_EMULATOR_HOST").empty()) return nullptr;
  auto credentials = cloud::MakeGoogleDefaultCredentials();
  if (has_credentials_file()) return credentials;
  if (lower(environment("NO_GCE_CHECK")) == "true") return nullptr;
  static const bool on_google_cloud = has_metadata_server();
  return on_google_cloud ? credentials : nullptr;
}

}  // namespace

Result<std::shared_ptr<Bucket>> connect_gcs(const BucketAddress& address) {
  auto options = cloud::Options()
                     .set<gcs::RetryPolicyOption>(gcs::LimitedErrorCountRetryPolicy(0).clone())
                     .set<gcs::UploadBufferSizeOption>(size_t{1} << 20)
                     .set<gcs::TransferStallTimeoutOption>(std::chrono::seconds(60));
  if (const std::string host = address.setting("gcs.service.host", {"STORAGE_EMULATOR_HOST"}); !host.empty()) {
    options.set<gcs::RestEndpointOption>(host.contains("://") ? host : "http://" + host);
  }
  if (const std::string bundle = environment("SSL_CERT_FILE"); !bundle.empty()) {
    options.set<cloud::CARootsFilePathOption>(bundle);
  }
  const auto with = [&](std::shared_ptr<cloud::Credentials> credentials, const char* hint) {
    options.set<cloud::UnifiedCredentialsOption>(std::move(credentials));
    return std::make_shared<GcsBucket>(address.name, options, hint);
  };
  if (const std::string token = address.setting("gcs.oauth2.token"); !token.empty()) {
    return with(cloud::MakeAccessTokenCredentials(token, std::chrono::system_clock::now() + std::chrono::years(1)),
                "the catalog gave out this token: check what it grants on this table");
  }
  if (auto credentials = default_credentials()) {
    return with(std::move(credentials),
                "check the Google credentials (GOOGLE_APPLICATION_CREDENTIALS, gcloud's or the machine's), and that "
                "they have roles/storage.objectUser there");
  }
  return with(cloud::MakeInsecureCredentials(),
              "no Google credentials were found: set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth "
              "application-default login`");
}

}  // namespace tidegate
