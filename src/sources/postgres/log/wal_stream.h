#pragma once

#include <functional>
#include <memory>

#include "sources/postgres/connection.h"
#include "sources/postgres/log/stream_decoder.h"

namespace tidegate::postgres {

// A replication session that streams a slot. It can pause between two transactions, and go on later. It confirms
// nothing by itself. After a failure it must not be used again.
class WalStream {
 public:
  // A slot that is in use is ErrorKind::conflict.
  static Result<std::unique_ptr<WalStream>> start(const Address& address, const std::string& slot,
                                                  const std::string& publication, Lsn from);

  Lsn reached() const { return reached_; }  // It has given every transaction that committed before this.
  std::string pid() const { return std::to_string(connection_->pid()); }
  Relations& relations() { return relations_; }

  // Reads up to `end`, or to the end of a transaction once `enough` says so.
  Result<void> read(StreamDecoder& decoder, Lsn end, const std::function<bool()>& enough);

  // Lets the server discard what lies before `place`.
  Result<void> confirm(Lsn place);

 private:
  WalStream(std::unique_ptr<Connection> connection, Lsn from) : connection_(std::move(connection)), reached_(from) {}

  Result<std::string_view> next_message();
  Result<void> send_status(Lsn confirmed, bool wants_reply);

  std::unique_ptr<Connection> connection_;
  Relations relations_;
  Lsn reached_;
  Lsn heard_of_ = 0;
  pgoutput::Message message_;
  bool holds_begin_ = false;  // In `message_`, of a transaction beyond the last read's end.
  Micros spoke_at_ = 0;
};

// Opens a replication session. Its failure has the hint for a user who can connect in the usual way.
Result<std::unique_ptr<Connection>> open_replication(const Address& address);

}  // namespace tidegate::postgres
