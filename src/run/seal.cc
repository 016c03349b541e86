// A line is the base64 of a nonce, the message as CBOR under AES-256-GCM, and its tag.
#include "run/seal.h"

#include <arrow/util/base64.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <memory>

namespace tidegate {
namespace {

constexpr size_t key_bytes = 32;
constexpr size_t nonce_bytes = 12;
constexpr size_t tag_bytes = 16;

unsigned char* bytes_of(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string secret_bytes(size_t count) {
  std::string bytes(count, '\0');
  if (RAND_bytes(bytes_of(bytes), static_cast<int>(count)) != 1) throw std::runtime_error("OpenSSL has no randomness");
  return bytes;
}

// In place. It writes the tag, or checks it.
bool run_cipher(const std::string& key, std::string& box, bool seals) {
  std::string secret = arrow::util::base64_decode(key);
  if (secret.size() != key_bytes || box.size() < nonce_bytes + tag_bytes || box.size() > INT_MAX) return false;
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> held(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* cipher = held.get();
  unsigned char* body = bytes_of(box) + nonce_bytes;
  int length = static_cast<int>(box.size() - nonce_bytes - tag_bytes);
  unsigned char* tag = body + length;
  return EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), nullptr, bytes_of(secret), bytes_of(box), seals ? 1 : 0) == 1 &&
         EVP_CipherUpdate(cipher, body, &length, body, length) == 1 &&
         (seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, tag_bytes, tag) == 1) &&
         EVP_CipherFinal_ex(cipher, tag, &length) == 1 &&
         (!seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, tag_bytes, tag) == 1);
}

}  // namespace

std::string new_key() { return arrow::util::base64_encode(secret_bytes(key_bytes)); }

Result<std::string> seal(const std::string& key, const Json& message) {
  std::string box = secret_bytes(nonce_bytes);
  Json::to_cbor(message, box);
  box.append(tag_bytes, '\0');
  if (!run_cipher(key, box, true)) return fail("a message for the cluster cannot be encrypted");
  return arrow::util::base64_encode(box);
}

Result<Json> unseal(const std::string& key, std::string_view line) {
  std::string box = arrow::util::base64_decode(line);
  if (!run_cipher(key, box, false)) return fail("a message from the cluster is damaged, or is not for this run");
  return catching([&]() -> Result<Json> { return Json::from_cbor(box.begin() + nonce_bytes, box.end() - tag_bytes); });
}

}  // namespace tidegate
