#pragma once

#include <string>

// What comes with the program. A package and the build environment keep it in the same places.
namespace tidegate {

// The path of a file or folder there, such as "duckdb/extensions".
std::string installed_path(const std::string& name);

// The path by which this program can be started again, also after an upgrade.
std::string own_program();

// Unless SSL_CERT_FILE is set, sets it to the system's certificate authorities, or else to those that come with us.
// Our libraries would look where they were built. Call it before any thread is started.
void find_certificates();

}  // namespace tidegate
