#include "store/clouds/s3.h"

#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentialsProviderChain.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/core/config/ConfigAndCredentialsCacheManager.h>
#include <aws/core/utils/stream/PreallocatedStreamBuf.h>
#include <aws/identity-management/auth/STSProfileCredentialsProvider.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CopyObjectRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>
#include <fmt/format.h>

#include <mutex>

namespace tidegate {
namespace {

namespace model = Aws::S3::Model;
using Credentials = std::shared_ptr<Aws::Auth::AWSCredentialsProvider>;

void start_sdk() {
  static std::once_flag once;
  std::call_once(once, [] {
    Aws::SDKOptions options;
    options.httpOptions.compliantRfc3986Encoding = true;
    Aws::InitAPI(options);
  });
}

// Null if there are none. Asking can take seconds on a machine with no metadata service, so it is done once.
Credentials default_credentials() {
  // Never destroyed: the SDK's own statics, which it needs, may go first.
  static const Credentials& found = *new Credentials([]() -> Credentials {
    // The C++ chain passes over a profile's role_arn, and would act as the profile's source instead.
    const auto profile = Aws::Config::GetCachedConfigProfile(Aws::Auth::GetConfigProfileName());
    const bool assumes_role = environment("AWS_ACCESS_KEY_ID").empty() && !profile.GetSourceProfile().empty();
    if (assumes_role) return std::make_shared<Aws::Auth::STSProfileCredentialsProvider>();
    auto chain = std::make_shared<Aws::Auth::DefaultAWSCredentialsProviderChain>();
    return chain->GetAWSCredentials().IsEmpty() ? nullptr : chain;
  }());
  return found;
}

Aws::S3::S3ClientConfiguration default_settings() {
  Aws::S3::S3ClientConfiguration settings(Aws::Client::ClientConfigurationInitValues{.shouldDisableIMDS = true});
  // The SDK may leave these two unset, and then copies them.
  settings.credentialProviderConfig.imdsConfig.disableImds = settings.disableIMDS;
  settings.credentialProviderConfig.imdsConfig.disableImdsV1 = settings.disableImdsV1;
  return settings;
}

// A request's body, with no copy.
class Body final : public Aws::IOStream {
 public:
  explicit Body(std::string_view bytes)
      : Aws::IOStream(nullptr),
        buffer_(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data())), bytes.size()) {
    rdbuf(&buffer_);
  }

 private:
  Aws::Utils::Stream::PreallocatedStreamBuf buffer_;
};

class S3Bucket final : public Bucket {
 public:
  S3Bucket(std::string name, Aws::S3::S3ClientConfiguration settings, Credentials credentials, std::string hint)
      : name_(std::move(name)),
        settings_(std::move(settings)),
        credentials_(std::move(credentials)),
        hint_(std::move(hint)) {}

  Result<std::string> get(const std::string& key, std::optional<Range> range) override {
    auto request = about<model::GetObjectRequest>(key);
    if (range) request.SetRange(fmt::format("bytes={}-{}", range->offset, range->offset + range->length - 1));
    if (range && !range->version.empty()) request.SetIfMatch(range->version);
    auto outcome = client()->GetObject(request);
    if (outcome.GetError().GetResponseCode() == Aws::Http::HttpResponseCode::REQUESTED_RANGE_NOT_SATISFIABLE) return "";
    const auto result = TG_TRY(checked(std::move(outcome)));
    std::ostringstream bytes;
    bytes << result.GetBody().rdbuf();
    return std::move(bytes).str();
  }

  Result<int64_t> size(const std::string& key) override {
    return TG_TRY(checked(client()->HeadObject(about<model::HeadObjectRequest>(key)))).GetContentLength();
  }

  Result<Page> list(const std::string& prefix, bool shallow, const std::string& after,
                    const std::string& token) override {
    auto request = model::ListObjectsV2Request().WithBucket(name_).WithPrefix(prefix);
    if (shallow) request.SetDelimiter("/");
    if (!after.empty()) request.SetStartAfter(after);
    if (!token.empty()) request.SetContinuationToken(token);
    const auto result = TG_TRY(checked(client()->ListObjectsV2(request)));
    Page page{.next = result.GetIsTruncated() ? result.GetNextContinuationToken() : ""};
    if (result.GetIsTruncated() && page.next.empty()) return fail("the store cut the listing short");
    for (const auto& object : result.GetContents()) {
      page.objects.push_back(
          {object.GetKey(), object.GetSize(), object.GetLastModified().Millis() * 1000, object.GetETag()});
    }
    for (const auto& folder : result.GetCommonPrefixes()) page.objects.push_back({folder.GetPrefix()});
    return page;
  }

  Result<void> put(const std::string& key, std::string_view bytes, bool if_absent) override {
    auto request = about<model::PutObjectRequest>(key);
    request.SetBody(std::make_shared<Body>(bytes));
    if (if_absent) request.SetIfNoneMatch("*");
    auto outcome = client()->PutObject(request);
    if (if_absent && outcome.GetError().GetResponseCode() == Aws::Http::HttpResponseCode::NOT_IMPLEMENTED) {
      return fail("the store has no conditional writes, which commits need",
                  "let an Iceberg REST catalog take the commits, with `catalog: {uri: ...}` in tidegate.yaml");
    }
    return done(std::move(outcome));
  }

  Result<void> copy(const std::string& from, const std::string& to) override {
    return done(client()->CopyObject(about<model::CopyObjectRequest>(to).WithCopySource(name_ + "/" + from)));
  }

  Result<void> remove(const std::string& key) override {
    return done(client()->DeleteObject(about<model::DeleteObjectRequest>(key)));
  }

  Result<std::string> begin_upload(const std::string& key) override {
    const auto request = about<model::CreateMultipartUploadRequest>(key).WithContentType("application/octet-stream");
    return TG_TRY(checked(client()->CreateMultipartUpload(request))).GetUploadId();
  }

  Result<std::string> put_part(const std::string& key, const std::string& upload, const Part& part) override {
    auto request = about<model::UploadPartRequest>(key).WithUploadId(upload).WithPartNumber(part.number);
    request.SetBody(std::make_shared<Body>(part.bytes));
    return TG_TRY(checked(client()->UploadPart(request))).GetETag();
  }

  Result<void> end_upload(const std::string& key, const std::string& upload, const Names& receipts) override {
    model::CompletedMultipartUpload parts;
    for (int i = 0; i < std::ssize(receipts); ++i) {
      parts.AddParts(model::CompletedPart().WithPartNumber(i + 1).WithETag(receipts[i]));
    }
    const auto request =
        about<model::CompleteMultipartUploadRequest>(key).WithUploadId(upload).WithMultipartUpload(parts);
    // S3 sends its 200 before it does the work, so only the body tells whether it was done.
    if (TG_TRY(checked(client()->CompleteMultipartUpload(request))).GetETag().empty()) {
      return refusal(0, "the store did not confirm the upload");
    }
    return {};
  }

  Result<void> abort_upload(const std::string& key, const std::string& upload) override {
    return done(client()->AbortMultipartUpload(about<model::AbortMultipartUploadRequest>(key).WithUploadId(upload)));
  }

  std::string credentials_hint() const override { return hint_; }

 private:
  template <typename Request>
  Request about(const std::string& key) const {
    return Request().WithBucket(name_).WithKey(key);
  }

  std::shared_ptr<Aws::S3::S3Client> client() {
    const std::scoped_lock lock(mutex_);
    if (!client_) client_ = std::make_shared<Aws::S3::S3Client>(credentials_, nullptr, settings_);
    return client_;
  }

  // S3 names the bucket's region when it is asked in another.
  bool follow_region(const Aws::S3::S3Error& error) {
    const int status = static_cast<int>(error.GetResponseCode());
    if ((status != 301 && status != 400) || !error.ResponseHeaderExists("x-amz-bucket-region")) return false;
    const std::string& region = error.GetResponseHeaders().at("x-amz-bucket-region");
    const std::scoped_lock lock(mutex_);
    if (region == settings_.region) return followed_;
    settings_.region = region;
    client_.reset();
    return followed_ = true;
  }

  template <typename Value>
  Result<Value> checked(Aws::Utils::Outcome<Value, Aws::S3::S3Error> outcome) {
    if (outcome.IsSuccess()) return outcome.GetResultWithOwnership();
    const Aws::S3::S3Error& error = outcome.GetError();
    const std::string& code = error.GetExceptionName();
    if (code == "NoSuchBucket") return no_such_bucket(name_);
    const std::string words = code.empty() ? error.GetMessage() : code + ": " + error.GetMessage();
    const int status = static_cast<int>(error.GetResponseCode());
    // A 409 is two conditional writes at once, of which neither need have won.
    const bool passing = status < 300 || status == 409 || code == "RequestTimeout" || follow_region(error);
    return refusal(passing ? 0 : code == "ExpiredToken" || code == "InvalidToken" ? 403 : status, words);
  }

  template <typename Value>
  Result<void> done(Aws::Utils::Outcome<Value, Aws::S3::S3Error> outcome) {
    TG_TRY(checked(std::move(outcome)));
    return {};
  }

  std::string name_;
  Aws::S3::S3ClientConfiguration settings_;
  Credentials credentials_;
  std::string hint_;
  std::mutex mutex_;
  std::shared_ptr<Aws::S3::S3Client> client_;
  bool followed_ = false;
};

}  // namespace

Result<std::shared_ptr<Bucket>> connect_s3(const BucketAddress& address) {
  start_sdk();
  Aws::S3::S3ClientConfiguration settings = default_settings();
  for (const std::string& region : {address.setting("client.region", {"AWS_REGION"}), address.setting("s3.region")}) {
    if (!region.empty()) settings.region = region;
  }
  const std::string endpoint = address.setting("s3.endpoint", {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  if (!endpoint.empty()) settings.endpointOverride = endpoint;
  const std::string by_path = address.setting("s3.path-style-access", {"AWS_S3_FORCE_PATH_STYLE"});
  settings.useVirtualAddressing = by_path.empty() ? settings.endpointOverride.empty() : lower(by_path) != "true";
  settings.caFile = address.setting("", {"AWS_CA_BUNDLE", "SSL_CERT_FILE"});
  settings.allowSystemProxy = true;
  settings.connectTimeoutMs = 10'000;
  settings.requestTimeoutMs = 60'000;  // Of silence.
  settings.maxConnections = 256;
  settings.disableExpectHeader = true;
  settings.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(0);
  // Many stores refuse the checksum trailers that the SDK would add. TLS, or else the signature, covers the bytes.
  settings.checksumConfig.requestChecksumCalculation = Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED;
  settings.checksumConfig.responseChecksumValidation = Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED;
  settings.payloadSigningPolicy = Aws::Client::AWSAuthV4Signer::PayloadSigningPolicy::Never;

  if (const std::string key_id = address.setting("s3.access-key-id"); !key_id.empty()) {
    const auto vended = std::make_shared<Aws::Auth::SimpleAWSCredentialsProvider>(
        key_id, address.setting("s3.secret-access-key"), address.setting("s3.session-token"));
    return std::make_shared<S3Bucket>(address.name, settings, vended,
                                      "the catalog gave out these credentials: check what it grants on this table");
  }
  if (const Credentials found = default_credentials()) {
    return std::make_shared<S3Bucket>(address.name, settings, found,
                                      "check the AWS credentials (AWS_ACCESS_KEY_ID, AWS_PROFILE or the machine's "
                                      "role), and that they may get, put, list and delete objects there");
  }
  return std::make_shared<S3Bucket>(
      address.name, settings, std::make_shared<Aws::Auth::AnonymousAWSCredentialsProvider>(),
      "no AWS credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE");
}

Result<AwsSigning> aws_signing() {
  start_sdk();
  const Credentials provider = default_credentials();
  if (!provider) {
    return fail("no AWS credentials were found to sign with",
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE");
  }
  const Aws::Auth::AWSCredentials credentials = provider->GetAWSCredentials();
  const std::string region = environment("AWS_REGION");
  return AwsSigning{.key_id = credentials.GetAWSAccessKeyId(),
                    .secret = credentials.GetAWSSecretKey(),
                    .session_token = credentials.GetSessionToken(),
                    .region = region.empty() ? default_settings().region : region};
}

}  // namespace tidegate
