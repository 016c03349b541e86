#include "base/http.h"

#include <arrow/util/compression.h>
#include <arrow/util/uri.h>
#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/arrow_result.h"
#include "base/interrupt.h"
#include "base/text.h"

namespace tidegate {
namespace {

struct Collector {
  CURL* curl;
  const HttpRequest& request;
  HttpResponse response;
  Result<void> outcome;
  bool has_whole_head = false;
  std::shared_ptr<arrow::util::Decompressor> gzip;  // libcurl's own would not notice a stream that breaks off.
  std::string inflated;

  void read_head() {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    response.status = static_cast<int>(status);
    for (curl_header* header = nullptr; (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != nullptr;) {
      const std::string name = lower(header->name);
      std::string& value = response.headers[name];
      if (name != "link") value.clear();
      value.append(value.empty() ? "" : ", ").append(header->value);
    }
  }

  Result<void> take(std::string_view piece) {
    if (response.status == 0) {
      read_head();
      const std::string encoding = request.on_body && response.headers.contains("content-encoding")
                                       ? lower(response.headers.at("content-encoding"))
                                       : "";
      if (encoding.ends_with("gzip") || encoding == "deflate")
        gzip =
            TG_TRY(checked(TG_TRY(checked(arrow::util::Codec::Create(arrow::Compression::GZIP)))->MakeDecompressor()));
    }
    if (!gzip) return pass_on(piece);
    inflated.resize(size_t{256} << 10);
    for (bool has_more = true; has_more || !piece.empty();) {
      if (gzip->IsFinished()) TG_TRY(checked(gzip->Reset()));
      const auto step = gzip->Decompress(std::ssize(piece), reinterpret_cast<const uint8_t*>(piece.data()),
                                         std::ssize(inflated), reinterpret_cast<uint8_t*>(inflated.data()));
      if (!step.ok()) return fail(ErrorKind::unavailable, "the response's gzip is corrupt");
      piece.remove_prefix(step->bytes_read);
      has_more = step->bytes_written == std::ssize(inflated) && !gzip->IsFinished();
      TG_TRY(pass_on(std::string_view(inflated).substr(0, step->bytes_written)));
    }
    return {};
  }

  Result<void> pass_on(std::string_view piece) {
    if (request.on_body && response.status / 100 == 2) return request.on_body(response, piece);
    if (response.body.size() + piece.size() > request.most_response_bytes)
      return fail(fmt::format("the response is larger than {} MiB", request.most_response_bytes >> 20));
    response.body += piece;
    return {};
  }
};

size_t collect(char* data, size_t /*one*/, size_t count, void* into) {
  Collector& collector = *static_cast<Collector*>(into);
  collector.outcome = catching([&] { return collector.take({data, count}); });
  return collector.outcome ? count : CURL_WRITEFUNC_ERROR;
}

size_t note_head(char* line, size_t /*one*/, size_t count, void* into) {
  const std::string_view text = trim({line, count});
  bool& is_whole = static_cast<Collector*>(into)->has_whole_head;
  is_whole = text.empty() || (is_whole && !text.starts_with("HTTP/"));
  return count;
}

int unless_interrupted(void* into, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
                       curl_off_t /*sent*/) {
  Result<void>& outcome = static_cast<Collector*>(into)->outcome;
  if (outcome) outcome = check_interrupt();
  return outcome ? 0 : 1;
}

using Url = std::unique_ptr<CURLU, decltype(&curl_url_cleanup)>;

std::string part_of(const Url& url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  const std::string copy = curl_url_get(url.get(), part, &text, flags) == CURLUE_OK ? text : "";
  curl_free(text);
  return copy;
}

// Each of `texts` is read against those before it. Null unless that gives an http or https URL.
Url parse_url(const Names& texts) {
  Url url(curl_url(), curl_url_cleanup);
  for (const std::string& text : texts) {
    if (text.contains('\0') || curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK)
      return {nullptr, nullptr};
  }
  if (const std::string scheme = part_of(url, CURLUPART_SCHEME); scheme != "http" && scheme != "https") url.reset();
  return url;
}

Result<HttpResponse> perform(CURL* curl, const HttpRequest& request) {
  Names lines = request.headers;
  lines.emplace_back("Expect:");
  if (request.on_body) lines.emplace_back("Accept-Encoding: gzip");
  // libcurl would call any body a form.
  const auto is_type = [](const std::string& line) { return lower(line).starts_with("content-type:"); };
  if (std::ranges::none_of(lines, is_type)) lines.emplace_back("Content-Type:");
  const std::optional<AwsSigning>& signing = request.signing;
  if (signing && !signing->session_token.empty()) lines.push_back("X-Amz-Security-Token: " + signing->session_token);
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  for (const std::string& line : lines) {
    if (line.find_first_of("\r\n") != std::string::npos)
      return fail("a token or header holds a line break", "remove it");
    headers.reset(curl_slist_append(headers.release(), line.c_str()));
  }

  // The handle is used again, so nothing may return between here and its reset.
  if (signing) {
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:{}", signing->region, signing->service).c_str());
    curl_easy_setopt(curl, CURLOPT_USERNAME, signing->key_id.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, signing->secret.c_str());
  }
  Collector collector{curl, request};
  std::array<char, CURL_ERROR_SIZE> problem{};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "tidegate");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.most_silence / one_second));
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, problem.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &collector);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, note_head);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &collector);
  if (request.on_body) {
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, unless_interrupted);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &collector);
  }
  if (const std::string bundle = environment("SSL_CERT_FILE"); !bundle.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (request.method == "HEAD") curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  if (request.method == "POST" || request.method == "PUT") {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.data());
  }
  const CURLcode code = curl_easy_perform(curl);
  if (collector.response.status == 0) collector.read_head();
  curl_easy_reset(curl);

  TG_TRY(collector.outcome);
  const std::string cause = printable(problem[0] != '\0' ? problem.data() : curl_easy_strerror(code));
  if (code == CURLE_PEER_FAILED_VERIFICATION) return fail(cause, "name its authority's certificate in SSL_CERT_FILE");
  if (code == CURLE_URL_MALFORMAT) return fail(ErrorKind::config, "its address is not a URL");
  if (code != CURLE_OK) return fail(ErrorKind::unavailable, cause);
  if (!collector.has_whole_head || (collector.gzip && !collector.gzip->IsFinished()))
    return fail(ErrorKind::unavailable, "the response is cut off");
  return std::move(collector.response);
}

}  // namespace

Result<HttpResponse> HttpClient::send(const HttpRequest& request) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  std::unique_lock lock(mutex_);
  if (idle_.empty()) idle_.emplace_back(started == CURLE_OK ? curl_easy_init() : nullptr, curl_easy_cleanup);
  std::shared_ptr<void> curl = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  if (!curl) return fail("libcurl cannot start");
  Result<HttpResponse> response = perform(curl.get(), request);
  lock.lock();
  idle_.push_back(std::move(curl));
  return response;
}

std::string url_encode(std::string_view text) {
  Names parts;  // Arrow stops at a NUL.
  for (const std::string_view part : split(text, '\0')) parts.push_back(arrow::util::UriEscape(part));
  return join(parts, "%00");
}

std::optional<std::string> resolve_url(const std::string& base, const std::string& reference) {
  const Url url = parse_url({base, reference});
  return url ? std::optional(part_of(url, CURLUPART_URL)) : std::nullopt;
}

std::string origin_of(const std::string& url) {
  const Url parsed = parse_url({url});
  if (!parsed) return "";
  return fmt::format("{}://{}:{}", part_of(parsed, CURLUPART_SCHEME), lower(part_of(parsed, CURLUPART_HOST)),
                     part_of(parsed, CURLUPART_PORT, CURLU_DEFAULT_PORT));
}

std::optional<Micros> parse_retry_after(const std::string& value) {
  constexpr int64_t most_seconds = int64_t{1} << 32;
  if (const auto seconds = parse_integer(trim(value)))
    return std::clamp<int64_t>(*seconds, 0, most_seconds) * one_second;
  const time_t date = curl_getdate(value.c_str(), nullptr);
  return date < 0 ? std::nullopt : std::optional(std::max<Micros>(date * one_second - now(), 0));
}

bool is_passing_status(int status) { return status == 408 || status == 429 || (status >= 500 && status != 501); }

}  // namespace tidegate
