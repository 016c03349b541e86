#include "store/clouds/azure.h"

#include <azure/core/base64.hpp>
#include <azure/identity/default_azure_credential.hpp>
#include <azure/storage/blobs.hpp>
#include <fmt/format.h>

#include "base/http.h"
#include "base/interrupt.h"

namespace tidegate {
namespace {

namespace blobs = Azure::Storage::Blobs;
namespace http = Azure::Core::Http;

// A part of AZURE_STORAGE_CONNECTION_STRING, or "".
std::string connection_part(std::string_view name) {
  const std::string connection = environment("AZURE_STORAGE_CONNECTION_STRING");
  for (const std::string_view part : split(connection, ';')) {
    const size_t equals = part.find('=');
    if (equals != std::string_view::npos && trim(part.substr(0, equals)) == name)
      return std::string(part.substr(equals + 1));
  }
  return "";
}

Azure::Core::IO::MemoryBodyStream body_of(std::string_view bytes) {
  return Azure::Core::IO::MemoryBodyStream(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

// The SDK's own transport waits for ever on a connection that the server has closed, and has no timeout.
class Transport final : public http::HttpTransport {
 public:
  std::unique_ptr<http::RawResponse> Send(http::Request& request, const Azure::Core::Context& context) override {
    HttpRequest ours{.method = request.GetMethod().ToString(),
                     .url = request.GetUrl().GetAbsoluteUrl(),
                     .body = std::string(request.GetBodyStream()->Length(), '\0'),
                     .most_response_bytes = size_t{4} << 30};
    request.GetBodyStream()->ReadToCount(reinterpret_cast<uint8_t*>(ours.body.data()), ours.body.size(), context);
    for (const auto& [name, value] : request.GetHeaders()) ours.headers.push_back(fmt::format("{}: {}", name, value));
    Result<HttpResponse> answer = client_.send(ours);
    if (!answer) throw http::TransportException(answer.error().message);
    auto response = std::make_unique<http::RawResponse>(1, 1, static_cast<http::HttpStatusCode>(answer->status), "");
    for (const auto& [name, value] : answer->headers) response->SetHeader(name, value);
    response->SetBodyStream(std::make_unique<Body>(std::move(answer->body)));
    return response;
  }

 private:
  class Body final : public Azure::Core::IO::BodyStream {
   public:
    explicit Body(std::string bytes) : bytes_(std::move(bytes)) {}
    int64_t Length() const override { return std::ssize(bytes_); }

   private:
    size_t OnRead(uint8_t* into, size_t count, const Azure::Core::Context& /*context*/) override {
      count = bytes_.copy(reinterpret_cast<char*>(into), count, read_);
      read_ += count;
      return count;
    }

    std::string bytes_;
    size_t read_ = 0;
  };

  HttpClient client_;
};

class AzureBucket final : public Bucket {
 public:
  AzureBucket(std::string name, blobs::BlobContainerClient container, std::string hint)
      : name_(std::move(name)), container_(std::move(container)), hint_(std::move(hint)) {}

  Result<std::string> get(const std::string& key, std::optional<Range> range) override {
    return checked([&]() -> Result<std::string> {
      blobs::DownloadBlobOptions options;
      if (range) options.Range = http::HttpRange{range->offset, range->length};
      if (range && !range->version.empty()) options.AccessConditions.IfMatch = Azure::ETag(range->version);
      try {
        const auto body = blob(key).Download(options).Value.BodyStream;
        std::string bytes(body->Length(), '\0');
        if (body->ReadToCount(reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()) != bytes.size()) {
          return refusal(0, "the reply ended early");
        }
        return bytes;
      } catch (const Azure::Core::RequestFailedException& error) {
        if (error.StatusCode != http::HttpStatusCode::RangeNotSatisfiable) throw;
        return "";
      }
    });
  }

  Result<int64_t> size(const std::string& key) override {
    return checked([&]() -> Result<int64_t> { return blob(key).GetProperties().Value.BlobSize; });
  }

  Result<Page> list(const std::string& prefix, bool shallow, const std::string& /*after*/,
                    const std::string& token) override {
    return checked([&]() -> Result<Page> {
      blobs::ListBlobsOptions options;
      if (!prefix.empty()) options.Prefix = prefix;
      if (!token.empty()) options.ContinuationToken = token;
      if (!shallow) return page_of(container_.ListBlobs(options));
      const auto listed = container_.ListBlobsByHierarchy("/", options);
      Page page = page_of(listed);
      for (const std::string& folder : listed.BlobPrefixes) page.objects.push_back({folder});
      return page;
    });
  }

  Result<void> put(const std::string& key, std::string_view bytes, bool if_absent) override {
    blobs::UploadBlockBlobOptions options;
    if (if_absent) options.AccessConditions.IfNoneMatch = Azure::ETag::Any();
    auto body = body_of(bytes);
    return done([&] { blob(key).Upload(body, options); });
  }

  // Within one account a copy is usually done when the call returns.
  Result<void> copy(const std::string& from, const std::string& to) override {
    return checked([&]() -> Result<void> {
      auto copying = blob(to).StartCopyFromUri(blob(from).GetUrl());
      for (copying.Poll(); !copying.IsDone(); copying.Poll()) TG_TRY(pause_for(one_second / 4));
      if (copying.Status() != Azure::Core::OperationStatus::Succeeded) return refusal(0, "the copy failed");
      return {};
    });
  }

  Result<void> remove(const std::string& key) override {
    return done([&] { blob(key).Delete(); });
  }

  // Blocks belong to their blob's name, and Azure discards those that are never committed.
  Result<std::string> begin_upload(const std::string& key) override { return key; }
  Result<void> abort_upload(const std::string&, const std::string&) override { return {}; }

  Result<std::string> put_part(const std::string& key, const std::string& /*upload*/, const Part& part) override {
    const std::string number = fmt::format("{:06}", part.number);
    std::string block = Azure::Core::Convert::Base64Encode({number.begin(), number.end()});
    auto body = body_of(part.bytes);
    TG_TRY(done([&] { blob(key).StageBlock(block, body); }));
    return block;
  }

  Result<void> end_upload(const std::string& key, const std::string& /*upload*/, const Names& receipts) override {
    return done([&] { blob(key).CommitBlockList(receipts); });
  }

  std::string credentials_hint() const override { return hint_; }

 private:
  blobs::BlockBlobClient blob(const std::string& key) const { return container_.GetBlockBlobClient(key); }

  template <typename Listed>
  static Page page_of(const Listed& listed) {
    Page page{.next = listed.NextPageToken.ValueOr("")};
    for (const blobs::Models::BlobItem& item : listed.Blobs) {
      const auto modified = static_cast<std::chrono::system_clock::time_point>(item.Details.LastModified);
      // A listing leaves out the quotes that a condition needs.
      const std::string tag = item.Details.ETag.HasValue() ? item.Details.ETag.ToString() : "";
      page.objects.push_back({item.Name, item.BlobSize, modified.time_since_epoch() / std::chrono::microseconds(1),
                              tag.empty() || tag.starts_with('"') ? tag : enclose(tag, '"')});
    }
    return page;
  }

  template <typename Request>
  std::invoke_result_t<Request> checked(const Request& request) const {
    try {
      return request();
    } catch (const Azure::Core::Credentials::AuthenticationException& error) {
      return refusal(401, error.what());
    } catch (const Azure::Core::RequestFailedException& error) {
      const std::string& code = error.ErrorCode;
      if (code == "ContainerNotFound") return no_such_bucket(name_);
      const int status = static_cast<int>(error.StatusCode);
      // The last is how a private container answers a caller with no credentials.
      return refusal(code == "BlobAlreadyExists"                                        ? 412
                     : code == "PublicAccessNotPermitted" || code == "ResourceNotFound" ? 403
                                                                                        : status,
                     status == 0 ? error.what() : code + ": " + error.Message);
    }
  }

  template <typename Request>
  Result<void> done(const Request& request) const {
    return checked([&]() -> Result<void> {
      request();
      return {};
    });
  }

  std::string name_;
  blobs::BlobContainerClient container_;
  std::string hint_;
};

// Null if there is none.
std::shared_ptr<Azure::Core::Credentials::TokenCredential> default_credential() {
  static const auto found = []() -> std::shared_ptr<Azure::Core::Credentials::TokenCredential> {
    auto credential = std::make_shared<Azure::Identity::DefaultAzureCredential>();
    // One that is set up and wrong must be reported, not passed over.
    if (!environment("AZURE_CLIENT_ID").empty()) return credential;
    try {
      credential->GetToken({.Scopes = {"https://storage.azure.com/.default"}}, {});
      return credential;
    } catch (const Azure::Core::Credentials::AuthenticationException&) {
      return nullptr;
    }
  }();
  return found;
}

std::string vended_signature(const BucketAddress& address) {
  const std::string name = "adls.sas-token." + address.account;
  for (const auto& [key, value] : address.properties) {
    if (key == name || key.starts_with(name + ".")) return value;
  }
  return "";
}

}  // namespace

Result<std::string> azure_account() {
  std::string account = connection_part("AccountName");
  if (const std::string endpoint = connection_part("BlobEndpoint"); account.empty() && endpoint.contains(".blob.")) {
    const size_t start = endpoint.find("://") + 3;
    account = endpoint.substr(start, endpoint.find('.') - start);
  }
  if (account.empty()) account = BucketAddress().setting("", {"AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"});
  if (!account.empty()) return account;
  return fail(ErrorKind::config, "az:// names a container, and nothing names its storage account",
              "set AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING, or write "
              "abfss://container@account.dfs.core.windows.net");
}

Result<std::shared_ptr<Bucket>> connect_azure(const BucketAddress& address) {
  // Variables that are for another account are no use, and must not be sent to this one.
  const bool variables_apply = azure_account().value_or(address.account) == address.account;
  const auto from_variables = [&](std::string_view part, std::initializer_list<const char*> variables) -> std::string {
    if (!variables_apply) return "";
    return connection_part(part).empty() ? address.setting("", variables) : connection_part(part);
  };
  std::string endpoint = from_variables("BlobEndpoint", {"AZURE_STORAGE_SERVICE_ENDPOINT"});
  if (endpoint.empty()) {
    std::string suffix = from_variables("EndpointSuffix", {});
    if (const size_t core = address.host.find(".core."); suffix.empty() && core != std::string::npos)
      suffix = address.host.substr(core + 1);
    endpoint = fmt::format("https://{}.blob.{}", address.account, suffix.empty() ? "core.windows.net" : suffix);
  }
  const std::string url = endpoint + (endpoint.ends_with('/') ? "" : "/") + address.name;

  blobs::BlobClientOptions options;
  options.Retry.MaxRetries = 0;
  options.Transport.Transport = std::make_shared<Transport>();
  const auto with = [&](blobs::BlobContainerClient container, const char* hint) {
    return std::make_shared<AzureBucket>(address.name, std::move(container), hint);
  };
  const auto signed_url = [&](const std::string& signature) {
    return blobs::BlobContainerClient(url + (signature.starts_with('?') ? "" : "?") + signature, options);
  };
  if (const std::string signature = vended_signature(address); !signature.empty()) {
    return with(signed_url(signature), "the catalog gave out this signature: check what it grants on this table");
  }
  if (const std::string key = from_variables("AccountKey", {"AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"});
      !key.empty()) {
    const auto credential = std::make_shared<Azure::Storage::StorageSharedKeyCredential>(address.account, key);
    return with(blobs::BlobContainerClient(url, credential, options),
                "check the account key in AZURE_STORAGE_CONNECTION_STRING or AZURE_STORAGE_KEY");
  }
  if (const std::string signature = from_variables("SharedAccessSignature", {"AZURE_STORAGE_SAS_TOKEN"});
      !signature.empty()) {
    return with(signed_url(signature),
                "check that the shared access signature has not expired, and may read, write, list and delete");
  }
  if (const auto credential = url.starts_with("https:") ? default_credential() : nullptr) {
    return with(blobs::BlobContainerClient(url, credential, options),
                "check the Azure identity, and that it is a Storage Blob Data Contributor there");
  }
  return with(blobs::BlobContainerClient(url, options),
              "no Azure credentials were found: set AZURE_STORAGE_CONNECTION_STRING or AZURE_STORAGE_KEY, or run "
              "`az login`");
}

}  // namespace tidegate
