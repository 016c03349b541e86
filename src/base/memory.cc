#include "base/memory.h"

#include <arrow/memory_pool.h>
#include <malloc.h>

namespace tidegate {
namespace {

// Where another allocator is preloaded, the first trim sets glibc's up, and crashes one that runs beside it.
[[maybe_unused]] const int trimmed_before_any_thread = ::malloc_trim(0);

}  // namespace

void return_freed_memory() {
  arrow::default_memory_pool()->ReleaseUnused();
  ::malloc_trim(0);
}

}  // namespace tidegate
