#include "base/installation.h"

#include <arrow/config.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/text.h"

namespace tidegate {

// Any of our libraries would do to find their folder.
std::string installed_path(const std::string& name) {
  Dl_info library{};
  ::dladdr(&arrow::GetBuildInfo(), &library);
  return (std::filesystem::path(library.dli_fname).parent_path() / ".." / name).lexically_normal();
}

std::string own_program() {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::read_symlink("/proc/self/exe", error);
  return !error && std::filesystem::exists(path, error) ? path.string() : "/proc/self/exe";
}

void find_certificates() {
  if (!environment("SSL_CERT_FILE").empty()) return;
  for (const std::string& bundle :
       Names{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
             "/etc/ssl/cert.pem", installed_path("ssl/cacert.pem")}) {
    if (::access(bundle.c_str(), R_OK) != 0) continue;
    ::setenv("SSL_CERT_FILE", bundle.c_str(), /*replace=*/1);
    return;
  }
}

}  // namespace tidegate
