#include "sources/postgres/log/wal_stream.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstring>

#include "base/interrupt.h"

namespace tidegate::postgres {
namespace {

constexpr size_t data_header_bytes = 25;  // 'w', two places and a time.
constexpr size_t keepalive_bytes = 18;    // 'k', a place, a time, and whether to answer.
constexpr Micros longest_silence = 5 * one_minute;

// The first line fixes the text form of values, as for COPY. While we commit we do not answer, so the server must
// be patient; and yet it must notice when this machine is gone, or the slot would stay taken.
constexpr const char* settings_sql =
    "SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 3; SET bytea_output = hex;"
    "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0;"
    "SET wal_sender_timeout = '5min'";

Lsn place_in(std::string_view keepalive) {
  Lsn place = 0;
  std::memcpy(&place, keepalive.data() + 1, sizeof place);
  return std::byteswap(place);
}

}  // namespace

Result<std::unique_ptr<Connection>> open_replication(const Address& address) {
  Address replicating = address;
  replicating.settings.emplace_back("replication", "database");
  Result<std::unique_ptr<Connection>> connection = Connection::open(replicating);
  if (!connection && connection.error().kind == ErrorKind::failed) {
    connection.error().hint =
        "the user needs the REPLICATION attribute, the server a free one of max_wal_senders, and no connection pooler "
        "may stand between";
  }
  if (!connection) return connection;
  TG_TRY((*connection)->script(settings_sql));
  if ((*connection)->server_version() >= 170000) TG_TRY((*connection)->script("SET transaction_timeout = 0"));
  return connection;
}

Result<std::unique_ptr<WalStream>> WalStream::start(const Address& address, const std::string& slot,
                                                    const std::string& publication, Lsn from) {
  std::unique_ptr<Connection> connection = TG_TRY(open_replication(address));
  TG_TRY(connection->script(
      fmt::format(R"(START_REPLICATION SLOT "{}" LOGICAL {} (proto_version '1', publication_names {}))", slot,
                  format_lsn(from), enclose(enclose(publication, '"'), '\''))));
  return std::unique_ptr<WalStream>(new WalStream(std::move(connection), from));
}

// With nothing confirmed, a server that is shutting down waits only until we have heard of all that it has sent.
Result<void> WalStream::send_status(Lsn confirmed, bool wants_reply) {
  const std::array<uint64_t, 4> words{std::byteswap(heard_of_), std::byteswap(confirmed), 0, 0};
  std::string status = "r";
  status.append(std::bit_cast<std::array<char, sizeof words>>(words).data(), sizeof words);
  status += static_cast<char>(wants_reply);
  spoke_at_ = steady_now();
  return connection_->send_copy_data(status);
}

// A stream whose last word is a confirmation counts as a standby that commits may have to wait for.
Result<void> WalStream::confirm(Lsn place) {
  TG_TRY(send_status(place, false));
  return send_status(0, false);
}

// A server that finds nothing for us says how far it has come only when it is asked.
Result<std::string_view> WalStream::next_message() {
  Micros silence = 0;
  for (Micros patience = 10'000; silence < longest_silence; patience = std::min(patience * 2, one_second / 4)) {
    if (const auto message = TG_TRY(connection_->copy_data(patience))) return *message;
    silence += patience;
    if (steady_now() - spoke_at_ >= patience) TG_TRY(send_status(0, true));
  }
  return fail("Postgres has sent nothing for five minutes", "nothing was lost: run again once it answers");
}

Result<void> WalStream::read(StreamDecoder& decoder, Lsn end, const std::function<bool()>& enough) {
  TG_TRY(send_status(0, true));
  for (int64_t count = 1; reached_ < end; ++count) {
    std::string_view bytes;
    if (!std::exchange(holds_begin_, false)) {
      bytes = TG_TRY(next_message());
      if (bytes.starts_with('k') && bytes.size() == keepalive_bytes) {
        heard_of_ = std::max(heard_of_, place_in(bytes));
        if (!decoder.in_transaction()) reached_ = std::max(reached_, std::min(place_in(bytes), end));
        if (bytes.back() != 0) TG_TRY(send_status(0, false));
        continue;
      }
      if (!bytes.starts_with('w') || bytes.size() < data_header_bytes) return pgoutput::broken_stream();
      TG_TRY(message_.parse(bytes.substr(data_header_bytes)));
    }
    if (message_.tag == pgoutput::Tag::begin && message_.lsn >= end && !decoder.in_transaction()) {
      holds_begin_ = true;
      reached_ = end;
      break;
    }
    TG_TRY(decoder.take(message_, std::ssize(bytes)));
    if (message_.tag == pgoutput::Tag::commit) {
      reached_ = std::max(reached_, message_.lsn);
      if (enough()) break;
    }
    if (count % 4096 != 0) continue;
    TG_TRY(check_interrupt());
    if (steady_now() - spoke_at_ > 10 * one_second) TG_TRY(send_status(0, false));
  }
  return {};
}

}  // namespace tidegate::postgres
