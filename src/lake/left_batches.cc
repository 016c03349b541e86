#include "lake/left_batches.h"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>

#include "base/arrow_result.h"
#include "base/interrupt.h"

namespace tidegate {

// Each piece is an Arrow stream.
Result<Names> leave_batches(const Handover& handover, const std::function<Result<void>(const VisitBatch&)>& for_each) {
  Names pieces;
  Schema columns;
  std::shared_ptr<arrow::io::BufferOutputStream> bytes;
  std::shared_ptr<arrow::ipc::RecordBatchWriter> writer;
  const auto leave = [&]() -> Result<void> {
    if (!writer) return {};
    TG_TRY(checked(std::exchange(writer, nullptr)->Close()));
    pieces.push_back(TG_TRY(handover.leave(std::string_view(*TG_TRY(checked(bytes->Finish()))))));
    return {};
  };
  TG_TRY(for_each([&](const Batch& batch) -> Result<void> {
    if (writer && !batch->schema()->Equals(*columns)) TG_TRY(leave());
    if (!writer) {
      columns = batch->schema();
      bytes = TG_TRY(checked(arrow::io::BufferOutputStream::Create()));
      writer = TG_TRY(checked(arrow::ipc::MakeStreamWriter(bytes, columns)));
    }
    TG_TRY(checked(writer->WriteRecordBatch(*batch)));
    return std::cmp_less(TG_TRY(checked(bytes->Tell())), Handover::enough_bytes) ? Result<void>() : leave();
  }));
  TG_TRY(leave());
  return pieces;
}

Result<void> take_batches(const Handover& handover, const Names& pieces, const VisitBatch& visit) {
  for (const std::string& name : pieces) {
    TG_TRY(check_interrupt());
    arrow::io::BufferReader bytes(arrow::Buffer::FromString(TG_TRY(handover.take(name))));
    const auto reader = TG_TRY(checked(arrow::ipc::RecordBatchStreamReader::Open(&bytes)));
    while (const Batch batch = TG_TRY(checked(reader->Next()))) TG_TRY(visit(batch));
  }
  return {};
}

}  // namespace tidegate
